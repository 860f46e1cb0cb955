/*
 * The runtime's two locks. docs/safety.md says why a hook may wait for them.
 *
 * A thread holds a lock with its signals blocked, and runs none of the program's code meanwhile. So
 * the holder never waits for anything that the program has locked. fork() takes neither lock:
 * memory is usable at every moment while a lock is held, so the child just resets both.
 */
#ifndef HP_BASE_LOCK_H
#define HP_BASE_LOCK_H

#include <stdbool.h>
#include <stdint.h>

enum hp_lock {
	HP_REMAP_LOCK, /* moving pages to huge ones; also the log and the static buffers */
	HP_NR_LOCKS
};

struct hp_held_lock {
	enum hp_lock lock;
	uint64_t signal_mask;
};

struct hp_held_lock hp_lock_take(enum hp_lock lock);
void hp_lock_drop(struct hp_held_lock held);

/* In a new child, where the threads that held the locks do not exist. */
void hp_lock_reset(void);

#endif
