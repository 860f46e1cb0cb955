/*
 * The job that is measured: one that runs already, or one that we start. These processes take part:
 *
 *     front          has the PID that the user knows, and only waits (guard.h)
 *       this one     measures and prints; it has its own session, so signals to the group miss it
 *         starter    only for a job that we start: adopts its orphans, and ends it when told to
 *           job      in the front's process group, so it gets the terminal's input and Ctrl-C
 *
 * So this process can always put a job back, even after the front was killed.
 */
#ifndef HUGEPAGECTL_BENCH_PROGRESS_JOB_H
#define HUGEPAGECTL_BENCH_PROGRESS_JOB_H

#include "hugepagectl/bench/common/guard.h"
#include "hugepagectl/bench/progress/output.h"

struct job {
	char **argv; /* NULL for a job that runs already */
	pid_t pid;   /* that job's, or else the starter's */
	struct output output;
	double suspended_seconds; /* by Ctrl-Z */
};

/* Returns in the second process above: 0, or EXIT_ERROR after a message. */
int job_begin(struct job *job);

/* Sleeps, and goes on sleeping after Ctrl-Z. False as soon as the user wants us to stop, or the job
 * has ended. */
bool job_wait(struct job *job, double seconds);
/* A clock that stands still after Ctrl-Z. */
double job_now(const struct job *job);

/* Ends a job that we have started. Returns EXIT_ERROR when it had failed by itself, or else 0. */
int job_finish(struct job *job);

#endif
