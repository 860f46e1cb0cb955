/* One run of `profile`: when sampling begins and ends, and what the user sees meanwhile. */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_RECORDER_H
#define HUGEPAGECTL_PROFILE_SAMPLING_RECORDER_H

#include "hugepagectl/profile/sampling/sampler.h"

struct recorder {
	struct recording recording;
	const struct sampler *method; /* NULL for perf events if they are allowed, else ptrace */
	double delay;
	double seconds;	     /* 0 for as long as the job runs */
	bool is_interrupted; /* by SIGINT or SIGTERM, which only end the sampling */
	/* The job's threads, for the looks at whether it waits */
	struct thread *threads;
	size_t nr_threads;
	double next_look, next_list;
};

/* Returns 0, or EXIT_ERROR after a message. */
int recorder_run(struct recorder *recorder);
bool recorder_job_has_ended(const struct recorder *recorder);
/* Waits for a command that has outlived the sampling. It is never ended from here. */
void recorder_await_command(struct recorder *recorder);

#endif
