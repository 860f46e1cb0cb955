/*
 * One run of a command that can be stopped and continued as a whole. The keeper is the process that
 * starts the command. It leads a new session and adopts orphans, so every process of the run stays
 * below it, and their CPU time adds up there.
 */
#ifndef BENCH_KEEPER_H
#define BENCH_KEEPER_H

#include <signal.h>

#include "hugepagectl/bench/sample.h"
#include "hugepagectl/proc/process_tree.h"

struct keeper {
	pid_t pid;	/* 0 before the start and after the end */
	int channel;	/* readable when the command has ended */
	pid_t *stopped; /* its tree, for those that have left the process group */
	size_t nr_stopped;
};

/* The command starts at once, with the signal mask @mask. Returns 0 or a negative errno. */
int keeper_start(struct keeper *keeper, const struct child *command, const sigset_t *mask);

void keeper_stop(struct keeper *keeper);
void keeper_continue(struct keeper *keeper);

/* Whether the command has ended, or ends within @milliseconds. */
bool keeper_await(const struct keeper *keeper, int milliseconds);

/*
 * Call it when the command has ended, and the run is not stopped. @sample gets CPU time and iTLB
 * misses. Processes that outlive the command count up to its end, and are let go. Returns 0, or a
 * negative errno when the command could not be started.
 */
int keeper_finish(struct keeper *keeper, struct hp_sample *sample);

/* Ends every process of the run, if it has any. */
void keeper_abort(struct keeper *keeper);

#endif
