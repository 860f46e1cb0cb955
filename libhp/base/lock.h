/*
 * The runtime's lock. docs/safety.md says why a hook may wait for it. It also covers the log and
 * the static buffers.
 *
 * A thread holds it with its signals blocked, and runs none of the program's code meanwhile. So the
 * holder never waits for anything that the program has locked. fork() does not take it: memory is
 * usable at every moment while it is held, so the child just resets it.
 */
#ifndef HP_BASE_LOCK_H
#define HP_BASE_LOCK_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Runs @work under the lock, and on a stack of the runtime's own, since the caller's may have no
 * room. False only if that stack cannot be mapped, which happens once. @work may call this again.
 */
bool hp_lock_run(void (*work)(void *context), void *context);
/* In @work: where the caller's stack is. */
uintptr_t hp_lock_caller_stack(void);

/* In a new child, where the thread that held the lock does not exist. */
void hp_lock_reset(void);

#endif
