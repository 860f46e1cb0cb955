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

#include <signal.h>

/* Tells a process that its parent is ending, or has ended. */
#define GUARD_ORDER_TO_END SIGUSR1

/*
 * Returns 0 in the worker; the front later ends as the worker does. Returns EXIT_ERROR, after a
 * message, when there is no worker.
 */
int guard_start(void);

/*
 * Its first step: this process becomes the front, and the call returns in a child that has all
 * signals blocked. That child must clean up and exit when it gets one of guard_orders().
 */
int guard_leave_front(sigset_t *old_mask);
void guard_orders(sigset_t *signals);

/* Like fork(), but the child gets @signal when this thread ends. */
pid_t guard_fork_tied(int signal);

#endif
