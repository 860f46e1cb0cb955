/*
 * MADV_DONTNEED and its relatives on a range. A private file mapping shows the file's bytes again
 * afterwards, but an anonymous copy of it would show zeros.
 */
#ifndef HP_UNDO_DISCARD_H
#define HP_UNDO_DISCARD_H

#include "libhp/base/span.h"

bool hp_advice_discards(int advice);

/* Returned for pages on which the kernel will do the right thing by itself. */
#define HP_FOR_KERNEL 1

/*
 * Deals with the first pages of *@span, and cuts *@span to those. Returns 0 when they are done,
 * HP_FOR_KERNEL, or the negative errno that the kernel would give. Takes the lock itself.
 */
long hp_discard_first(struct hp_span *span, int advice);

#endif
