/* hugepagectl bench --live: one run of a job, with and without huge pages in shuffled turns. */
#ifndef HUGEPAGECTL_BENCH_LIVE_LIVE_H
#define HUGEPAGECTL_BENCH_LIVE_LIVE_H

#include <sys/types.h>

#include "hugepagectl/spawn/launch.h"

struct live_request {
	char **argv; /* NULL for the job of pid */
	pid_t pid;
	const char *counter;
	long seconds, delay, max_pause_ms;
	bool json;
};

/* @launch selects the code. Returns the exit code. */
int live_run(const struct live_request *request, struct launch *launch);

#endif
