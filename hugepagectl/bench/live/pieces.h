/*
 * A piece is a run of huge pages of code that we switch in one process. It remembers what was
 * mapped there before we came.
 */
#ifndef HUGEPAGECTL_BENCH_LIVE_PIECES_H
#define HUGEPAGECTL_BENCH_LIVE_PIECES_H

#include "hugepagectl/bench/live/copies.h"

enum side {
	SIDE_SMALL, /* the file, with huge pages forbidden, since the page cache may have some */
	SIDE_HUGE,  /* our copy */
	SIDE_FOUND, /* what the process had */
	SIDE_UNKNOWN
};

struct piece {
	uint64_t segment; /* identifies the file and its address */
	struct hp_span span;
	enum side side;
	bool was_on_file;
	struct hp_mapping found; /* its path is not valid */
	int found_fd;		 /* of an image; negative when our copy has to stay in its place */
};

struct pieces {
	struct piece *items; /* those of one segment follow each other */
	size_t count;
};

/* The index of the first piece of the segment of @move, or else pieces->count. */
size_t pieces_find(const struct pieces *pieces, const struct hp_move *move);

/*
 * Adds at least one piece for that segment, which may be empty. Leaves out the pages that could not
 * be put back, with a reason in @move.
 */
void pieces_add(struct pieces *pieces, struct copies *copies, struct remote *remote,
		struct hp_move *move);

#endif
