/* The runtime's fork handlers. */
#ifndef HP_UNDO_FORK_H
#define HP_UNDO_FORK_H

#include <stdbool.h>

/* Registers them, once. Without them nothing may be remapped. */
bool hp_fork_watch(void);

/*
 * While @holds, fork() in other threads waits, for a limited time. Use it while holding the
 * loader's list lock for long: a child would inherit the lock as taken, and glibc never resets it.
 */
void hp_fork_hold_off(bool holds);

#endif
