/*
 * Keeps the runtime's work apart from signal handlers, other threads and fork().
 *
 * The order is: hp_guard_enter(), then the loader's lock if needed, then hp_guard_lock(). No lock
 * is held across fork(), since an allocator's fork handlers could then deadlock with its munmap();
 * instead a fork waits until nobody is inside, and both sides give up waiting in the end.
 */
#ifndef HP_GUARD_H
#define HP_GUARD_H

#include <stdint.h>

struct hp_guard {
	uint64_t signal_mask;
};

/* Holds forks off. No system call. */
void hp_guard_enter(void);
void hp_guard_leave(void);

/*
 * "The lock", taken with signals blocked. It covers all static state of the runtime, and nothing
 * under it calls the host's code.
 */
struct hp_guard hp_guard_lock(void);
void hp_guard_unlock(struct hp_guard guard);

/* Enter and lock; unlock and leave. */
struct hp_guard hp_guard_take(void);
void hp_guard_drop(struct hp_guard guard);

void hp_guard_before_fork(void);
void hp_guard_after_fork_in_parent(void);
void hp_guard_after_fork_in_child(void);

#endif
