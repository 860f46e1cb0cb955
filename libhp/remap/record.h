/* What pool and copy add to a swap: entries in the table of ranges (libhp/undo/ranges.h). */
#ifndef HP_REMAP_RECORD_H
#define HP_REMAP_RECORD_H

#include "libhp/remap/move.h"

/* HP_OK when the hooks will see the program's calls, and the table has room for move->movable. */
enum hp_reason hp_record_check(const struct hp_move *move);

/*
 * Call it before the swap of @run, so that the table is right for a child that another thread forks
 * in between. After a failure of either, call hp_ranges_forget(). @image_id is 0 for a private
 * copy.
 */
bool hp_record_run(const struct hp_move *move, struct hp_span run, uint64_t image_id);

/*
 * The program is about to load code whose calls go straight to libc, as do those of all that this
 * code loads. From now on, only the backends that need no hooks are used. Safe anywhere.
 */
void hp_record_note_bypass(void);

#endif
