/*
 * A program may install a seccomp filter that allows just the calls that it and the loader make,
 * and kills for any other. We cannot read the filter, but we can see that one was added. From then
 * on the runtime makes no call for a new library, not even to write the log.
 *
 * A filter that was there at the start, as in Docker or a systemd unit, was written for a whole
 * range of programs, and docs/safety.md lists our calls for it.
 *
 * These functions only open, read and close a file, exactly as the loader does. They take no lock.
 */
#ifndef HP_LOADER_SANDBOX_H
#define HP_LOADER_SANDBOX_H

#include <stdbool.h>

/* False also when that cannot be told. Always true until the next function is called. */
bool hp_sandbox_is_unchanged(void);

/*
 * The program's own code is about to run. A runtime that has deferred its work (preload/start.c)
 * has not looked at the filters, and does not look now, since that would slow down every process.
 * For it, every filter counts as added.
 */
void hp_sandbox_note_start(bool is_active);

/* Whether system call @number, with these arguments, would add a filter. */
bool hp_sandbox_adds_filter(long number, unsigned long a, unsigned long b, unsigned long c);

/*
 * A filter is coming, or has not come after all. Meanwhile the runtime does not even look: a filter
 * may forbid opening a file.
 */
void hp_sandbox_note_filter(bool is_coming);
bool hp_sandbox_has_seen_filter(void);

#endif
