/* The two ways to take samples of a process tree: perf events, and ptrace. */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_SAMPLER_H
#define HUGEPAGECTL_PROFILE_SAMPLING_SAMPLER_H

#include "hugepagectl/profile/sampling/activity.h"
#include "hugepagectl/profile/sampling/spaces.h"
#include "hugepagectl/profile/sampling/target.h"

/* What a sampler has found between begin() and end(). */
struct recording {
	const char *method;
	struct spaces spaces;
	struct activity activity;
	double seconds;		  /* on the wall clock */
	double cpu_seconds;	  /* of all threads, in the kernel too */
	double user_seconds;	  /* the part of that which the samples stand for */
	double itlb_misses;	  /* in user mode; NAN without such a counter */
	uint64_t nr_lost;	  /* samples */
	size_t nr_threads_denied; /* that we may not sample */
	bool has_skipped_parents; /* see waits_may_end_by_child() */
};

struct sampler {
	/* Does what is due. Returns the seconds until it has more to do. May follow end(). */
	double (*work)(struct sampler *sampler);
	void (*begin)(struct sampler *sampler);
	void (*end)(struct sampler *sampler);
	void (*free)(struct sampler *sampler);
	struct recording *recording;
	struct target *target;
	bool is_counting;
};

/*
 * Both return 0 or a negative errno. They change nothing in the target that would outlast this
 * process, however it ends. A command must not have started yet. SIGCHLD must be blocked.
 * A @frequency of 0 is as high as is possible without slowing the job.
 */
int perf_sampler_open(struct target *target, struct recording *recording, double frequency,
		      struct sampler **sampler);
int ptrace_sampler_open(struct target *target, struct recording *recording,
			struct sampler **sampler);

#endif
