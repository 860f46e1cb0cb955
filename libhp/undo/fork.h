/* The runtime's fork handlers. */
#ifndef HP_UNDO_FORK_H
#define HP_UNDO_FORK_H

#include <stdbool.h>

/* Registers them, once. Without them nothing may be remapped. */
bool hp_fork_watch(void);

/*
 * Makes fork() in other threads wait, for a limited time, or lets it go on. For whoever holds the
 * loader's list lock for long: a child would inherit that lock, and glibc never resets it.
 */
void hp_fork_hold_off(bool holds);

#endif
