/* The two ways to take samples of a process tree: perf events, and ptrace. */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_SAMPLER_H
#define HUGEPAGECTL_PROFILE_SAMPLING_SAMPLER_H

#include "hugepagectl/profile/sampling/spaces.h"
#include "hugepagectl/spawn/child.h"

struct recording {
	/* What is sampled: a process that runs already, or the command, if that has an argv. */
	pid_t pid;
	struct child command;
	double frequency; /* of perf events; 0 leaves it to pace.h */
	bool is_counting;
	/* What was found meanwhile */
	const struct sampler *sampler;
	struct spaces spaces;
	size_t nr_looks, nr_idle_looks; /* idle: no thread ran, or waited for a CPU */
	double seconds;			/* on the wall clock */
	double cpu_seconds;		/* of all threads, in the kernel too */
	double user_seconds;		/* the part of that which the samples stand for */
	double itlb_misses;		/* in user mode; NAN without such a counter */
	uint64_t nr_lost;		/* samples */
	size_t nr_threads_denied;	/* that we may not sample */
	bool has_skipped_parents;	/* see waits_may_end_by_child() */
};

/*
 * Each serves one recording in the life of this process, and reaps the command. It changes nothing
 * in the job that would outlast this process, however it ends. SIGCHLD must be blocked.
 */
struct sampler {
	const char *name;
	/* 0 or a negative errno. The command is forked, but has not started. */
	int (*open)(struct recording *recording);
	/* Does what is due. Returns the seconds until it has more to do. May follow end(). */
	double (*work)(void);
	/* Called just before is_counting changes. */
	void (*begin)(void), (*end)(void);
};

extern const struct sampler perf_sampler, ptrace_sampler;

#endif
