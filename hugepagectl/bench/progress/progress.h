/*
 * How fast the job goes. Progress comes in steps, such as a line a second. So a measurement starts
 * and ends at a step, and the time between the two is exact.
 */
#ifndef HUGEPAGECTL_BENCH_PROGRESS_PROGRESS_H
#define HUGEPAGECTL_BENCH_PROGRESS_PROGRESS_H

#include "hugepagectl/bench/progress/job.h"

struct progress {
	struct job *job;
	const char *counter; /* a script; NULL counts in the job's output */
	double seconds;	     /* that the user has asked for */
	/* Set by the functions below */
	double settle_seconds, turn_seconds;
	double min_step; /* a smaller change is the counter's own doing, as its query in a database
			  */
	struct reading last;
	double longest_wait;	/* for a step, since the start-up */
	double stalled_seconds; /* in all the waits that were much longer than those before */
	bool has_begun, has_told;
	bool has_failed; /* the counter is wrong, and not just at rest */
};

/*
 * All return false when the job has ended, the user has interrupted us, or after a message. For a
 * job that we have started, they wait without limit.
 *
 * The first waits for the end of the start-up, and learns how fine the job's steps are.
 */
bool progress_begin(struct progress *progress);
/* Sleeps for @seconds, and then until the next step, which is in progress->last. */
bool progress_await(struct progress *progress, double seconds);

/* The progress per second since @start; 0 if that is of another unit. */
double progress_rate(const struct progress *progress, struct reading start);

#endif
