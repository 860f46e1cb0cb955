/* Telling whether an entry of the table of ranges still describes what is at its address. */
#ifndef HP_UNDO_STALE_H
#define HP_UNDO_STALE_H

#include "libhp/undo/ranges.h"

/* Remembers the first bytes at @addr, which stay the same while its object is loaded. */
void hp_range_set_header(struct hp_range *range, uintptr_t addr);

/* Both make system calls. The second forgets what is stale in @span, and needs a lock. */
bool hp_range_is_live(const struct hp_range *range);
void hp_ranges_verify(struct hp_span span);

#endif
