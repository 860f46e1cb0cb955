/* One run of `profile`: when sampling begins and ends, and what the user sees meanwhile. */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_RECORDER_H
#define HUGEPAGECTL_PROFILE_SAMPLING_RECORDER_H

#include "hugepagectl/profile/sampling/sampler.h"

enum recorder_method {
	METHOD_AUTO,
	METHOD_PERF,
	METHOD_PTRACE
};

struct recorder {
	/* What to do: either of the first two, and the rest. */
	pid_t pid;
	char *const *argv;
	enum recorder_method method;
	double delay;
	double seconds;	  /* 0 for as long as the target runs */
	double frequency; /* of perf events; 0 leaves it to pace.h */
	/* Set by recorder_run() */
	struct target target;
	struct sampler *sampler;
	struct recording recording;
	bool is_interrupted; /* by SIGINT or SIGTERM, which only end the sampling */
};

/* Returns 0, or EXIT_ERROR after a message. Call recorder_free() in either case. */
int recorder_run(struct recorder *recorder);
/* Waits for a command that has outlived the sampling. It is never ended from here. */
void recorder_await_command(struct recorder *recorder);
void recorder_free(struct recorder *recorder);

#endif
