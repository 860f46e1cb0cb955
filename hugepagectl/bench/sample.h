/* One timed run of a command. */
#ifndef HUGEPAGECTL_BENCH_SAMPLE_H
#define HUGEPAGECTL_BENCH_SAMPLE_H

#include "hugepagectl/proc/counter.h"
#include "hugepagectl/spawn/child.h"

struct hp_sample {
	double seconds; /* from its start to its end */
	double events;	/* in user mode, descendants included; NAN when there is no such counter */
	int status;	/* as waitpid() gives it */
};

/*
 * Runs @command to its end, times it on the wall clock and counts @event, which may be NULL.
 * Returns 0, or a negative errno when it could not be started.
 */
int hp_sample_take(struct child command, const struct hp_event *event, struct hp_sample *sample);

#endif
