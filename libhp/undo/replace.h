/*
 * The ways to put small pages in the place of a part of a range. Each is atomic: other threads may
 * go on reading and running there. No thread may be writing, because its write could be lost. A
 * failure changes nothing. All need the lock, and leave the table to the caller.
 */
#ifndef HP_UNDO_REPLACE_H
#define HP_UNDO_REPLACE_H

#include "libhp/base/file.h"
#include "libhp/undo/ranges.h"

/* Pages that have one protection and the same flags. Their replacement gets both. */
struct hp_piece {
	struct hp_span span;
	int prot;
	bool is_locked, dont_fork, dont_dump;
};

/*
 * Calls @visit for the pieces that @range still has in @span. Only the kernel knows what the
 * program has set on them, so for a range that is_changed, this reads smaps.
 */
typedef void hp_visit_piece_fn(struct hp_range *range, struct hp_piece piece, void *context);
void hp_pieces_visit(struct hp_range *range, struct hp_span span, hp_visit_piece_fn *visit,
		     void *context);

/* The file that @range came from. Fails when it is gone, cannot be opened, or has changed. */
struct hp_file hp_original_open(const struct hp_range *range);

/* A private mapping of that file, @fd, with whatever was written to the piece since. */
bool hp_replace_with_file(const struct hp_range *range, struct hp_piece piece, int fd);

/*
 * A private mapping of a copy in a memfd, which acts like the file in every way but its name. It
 * needs no address space, and may be executable where anonymous memory may not (MDWE).
 */
bool hp_replace_with_memfd(struct hp_piece piece);

/* An anonymous copy. It needs no descriptor, but must stay in the table of ranges. */
bool hp_replace_with_anonymous(struct hp_piece piece);

/* The caller's own @copy, which is writable and has the right bytes. It is gone afterwards. */
bool hp_replace_with_copy(struct hp_piece piece, uintptr_t copy);

#endif
