/*
 * Makes sure that a signal to a benchmark, even SIGKILL, leaves none of its processes behind. A
 * killed process cannot clean up, so the job is split in three:
 *
 *     front       has the PID that the user knows, and only waits
 *       guard     adopts all orphans, and has its own session, so signals to the group miss it
 *         worker  measures and prints, in the front's process group
 *
 * When the front or the worker gets a fatal signal, the guard ends every process below it.
 */
#ifndef HUGEPAGECTL_BENCH_COMMON_GUARD_H
#define HUGEPAGECTL_BENCH_COMMON_GUARD_H

#include "hugepagectl/spawn/child.h"

/* Tells a process that its parent is ending, or has ended. */
#define GUARD_ORDER_TO_END SIGUSR1

/*
 * Returns 0 in the worker; the front later ends as the worker does. Returns EXIT_ERROR, after a
 * message, when there is no worker.
 */
int guard_start(void);

/*
 * Its first step: this process becomes the front, and the call returns in a child that has all
 * signals blocked. That child must clean up and exit as soon as guard_must_end() is true.
 */
int guard_leave_front(void);
bool guard_must_end(void);

/*
 * Waits for @child, and with @for_all also for all other children unless @child fails. Returns 0
 * then, or else the first of the blocked @signals to come.
 */
int guard_await(struct child *child, bool for_all, sigset_t signals);

/* Like fork(), but the child gets @signal when this thread ends. */
pid_t guard_fork_tied(int signal);

#endif
