/*
 * Prepares remapped pages for a call of the program, so that the call acts as it would on the file.
 * The kernel cannot split a pool page, so one that the call would split is first restored: it goes
 * back to small pages. Each function takes the lock itself, but only when it has something to do.
 * All use little stack and are safe in a signal handler. Spans are whole base pages.
 */
#ifndef HP_UNDO_RESTORE_H
#define HP_UNDO_RESTORE_H

#include "libhp/base/file.h"
#include "libhp/base/lock.h"
#include "libhp/base/span.h"

/* Makes hooks on @span wait until it is remapped; an empty span ends that. Needs the remap lock. */
void hp_restore_hold_off(struct hp_span span);
/* Waits for such a remap. */
void hp_restore_await_remap(struct hp_span span);
/* Takes the restore lock for work on @span, and drops the stale entries there. */
struct hp_held_lock hp_restore_begin(struct hp_span span);

/* After an anonymous copy has taken the place of pool @pages. Needs that lock. */
void hp_restore_note_anonymous(struct hp_span pages);

/* Before a call that works on whole pool pages: restores those that @span covers only in part. */
void hp_restore_ends(struct hp_span span);
/* Before a call that fails on any pool page: restores every pool page in @span. */
void hp_restore_all(struct hp_span span);
/*
 * Before mprotect(): the same, for the pages whose protection is not @prot already. A read-only
 * copy that is about to become writable goes back to its file too.
 */
void hp_restore_for_protect(struct hp_span span, int prot);
/*
 * Before mremap(): also turns anonymous copies back into mappings of the file. Writable ones only
 * if @is_moving, since no thread can go on writing to memory that the program moves away.
 */
void hp_restore_for_move(struct hp_span span, bool is_moving);

/*
 * A restore in another thread can undo a call such as mlock(). So get the sequence number before
 * the call, and repeat the call if hp_restore_has_raced() is true afterwards.
 */
unsigned int hp_restore_sequence(void);
bool hp_restore_has_raced(unsigned int sequence);

/*
 * For a program that found one of our images in /proc/self/maps and maps a piece of @fd: opens the
 * library instead, and turns *@offset into an offset in it. Fails for any other file.
 */
struct hp_file hp_restore_open_original(int fd, uint64_t *offset);

#endif
