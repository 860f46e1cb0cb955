/*
 * The ways to put small pages in the place of a range. Each is atomic: other threads may go on
 * reading and running there. No thread may be writing, because its write could be lost. A failure
 * changes nothing. All need the restore lock, and leave the table to the caller.
 */
#ifndef HP_UNDO_REPLACE_H
#define HP_UNDO_REPLACE_H

#include "libhp/base/file.h"
#include "libhp/undo/ranges.h"

/* The file that @range came from. Fails when it is gone, cannot be opened, or has changed. */
struct hp_file hp_original_open(const struct hp_range *range);

/* A private mapping of that file, with whatever was written to @range since. */
bool hp_replace_with_file(const struct hp_range *range);

/*
 * A private mapping of a copy in a memfd, which acts like the file in every way but its name. It
 * needs no address space, and may be executable where anonymous memory may not (MDWE).
 */
bool hp_replace_with_memfd(struct hp_span span, int prot);

/* An anonymous copy. It needs no descriptor, but must stay in the table of ranges. */
bool hp_replace_with_anonymous(struct hp_span span, int prot);

/* After any of them: gives the new pages the flags that the program had set on the old ones. */
void hp_replace_flags(struct hp_span span);

#endif
