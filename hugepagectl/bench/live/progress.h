/*
 * How fast the job goes. Progress comes in steps, such as a line a second. So a measurement starts
 * and ends at a step, and the time between the two is exact.
 */
#ifndef HUGEPAGECTL_BENCH_LIVE_PROGRESS_H
#define HUGEPAGECTL_BENCH_LIVE_PROGRESS_H

#include "hugepagectl/bench/live/job.h"

struct progress {
	struct job *job;
	const char *counter; /* a script; NULL counts the job's lines */
	double max_wait;     /* for a step, in seconds */
	/* Set by progress_begin() */
	double end_of_start; /* no wait for a step ends before this time */
	double settle_seconds, turn_seconds;
	double min_step; /* a smaller change is the counter's own doing, as its query is in a
			    database */
	struct reading last;
	bool has_failed; /* the counter is wrong, and not just at rest */
};

/*
 * Both return false when the job has ended, the user has interrupted us, or after a message. The
 * first waits until the job makes progress, and learns how fine its steps are.
 */
bool progress_begin(struct progress *progress);
bool progress_measure(struct progress *progress, double *per_second);

#endif
