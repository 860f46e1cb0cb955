/*
 * Two commands that run at once but take turns, so that each meets the same machine: the same clock
 * rate and the same neighbours. Most of the noise between two runs comes from changes in those.
 */
#ifndef BENCH_SLICES_H
#define BENCH_SLICES_H

#include "hugepagectl/bench/sample.h"

struct sliced_run {
	struct child command;
	/* Set by slices_run(). All zeros for a run that was cut short. */
	int err;		 /* a negative errno when the command could not be started */
	struct hp_sample sample; /* with the CPU time of all its processes */
};

/*
 * Runs both to their ends; the first has the first turn. When one fails, the other is cut short.
 * Call guard_start() before, or a signal would leave one of them stopped.
 */
void slices_run(struct sliced_run runs[2]);

#endif
