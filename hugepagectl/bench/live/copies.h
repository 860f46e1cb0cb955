/*
 * The huge pages that a job is switched to. Each copy is a file of shared memory that is filled
 * once, and that all processes with the same pages share. It also holds open the images that the
 * job had before, so that they can be mapped again at the end.
 */
#ifndef HUGEPAGECTL_BENCH_LIVE_COPIES_H
#define HUGEPAGECTL_BENCH_LIVE_COPIES_H

#include "hugepagectl/attach/remote/remote.h"
#include "libhp/remap/move.h"

struct copy {
	struct hp_hash key; /* of its content; zeros for an image that the move had */
	int fd; /* negative after a failed fill, and after copies_sweep() has closed it */
	enum hp_reason failure;
	struct stat st;
	bool is_ours, is_used;
};

struct copies {
	struct copy *items;
	size_t count;
};

/* A descriptor of the copy of move->movable, which stays ours to close; or -1, with a reason in
 * @move. */
int copies_get(struct copies *copies, const struct remote *remote, struct hp_move *move);
/* The same for the image at @mapping. Without root, only an image with a name can be opened. */
int copies_hold(struct copies *copies, const struct remote *remote,
		const struct hp_mapping *mapping);

/* Whether @mapping maps one of ours. */
bool copies_are_behind(const struct copies *copies, const struct hp_mapping *mapping);

/* Closes those of ours that nobody has asked for since the last call. */
void copies_sweep(struct copies *copies);

#endif
