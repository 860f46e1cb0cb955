/*
 * Times a command on two sides, the baseline and the huge side, which differ only in their
 * environment. A pair is one run on each side.
 */
#ifndef HUGEPAGECTL_BENCH_PAIRS_H
#define HUGEPAGECTL_BENCH_PAIRS_H

#include "hugepagectl/bench/census.h"
#include "hugepagectl/util/stats.h"

#include <sys/types.h>

struct pairs_side {
	const char *title; /* for messages, as in "exited with 1 in the baseline" */
	char **envp;
	bool has_job;		 /* each run gets a job's cache of its own, as under `run` */
	struct hp_census census; /* set by pairs_warm_up() */
	/* Medians, set by pairs_time() */
	double seconds;
	long long nr_misses; /* of the iTLB; negative when there is no such counter */
};

struct pairs {
	char **argv;
	long count;
	const char *prepare; /* a script for sh, run untimed before every run; or NULL */
	char **prepare_envp;
	struct pairs_side baseline, huge;
	off_t input_start; /* set by pairs_warm_up(); negative when the runs get no input */
	/* The huge side's time over the baseline's; set by pairs_time() */
	struct hp_estimate ratio;
};

/*
 * Call them in this order, after guard_start(). Both return 0, or EXIT_ERROR after a message when a
 * run fails.
 */
int pairs_warm_up(struct pairs *pairs);
int pairs_time(struct pairs *pairs);

#endif
