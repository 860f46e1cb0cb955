/*
 * Replacing pages of one segment in another process, with the same bytes from elsewhere. Neighbours
 * are replaced together, and each pause does as many of them as fit its time limit.
 */
#ifndef HUGEPAGECTL_ATTACH_COMMON_SWAP_H
#define HUGEPAGECTL_ATTACH_COMMON_SWAP_H

#include "hugepagectl/attach/common/objects.h"

#define SWAP_FILE (-2) /* as a descriptor: the segment's own file, mapped as the loader does */

/* One huge page, or a part of one. */
struct swap {
	struct hp_span span;
	/* What must be there; its path is not valid. Zeros stand for the file, as it was loaded. */
	struct hp_mapping seen;
	/* What takes its place. It must have been tried with swap_can_map(). */
	int fd, flags, advice;
	uint64_t offset;
	enum hp_reason reason; /* why it is left out, or why the mapping has failed */
	bool is_tried;
};

struct swaps {
	struct remote *remote;
	const struct loaded *loaded;
	struct hp_source *source;
	struct swap *items; /* in address order; the caller frees them */
	size_t count;
};

/*
 * Tries a mapping of @fd in our own process, since a MAP_FIXED that fails may already have unmapped
 * the code. Checks that can fail only in the other process come before the kernel unmaps anything.
 */
bool swap_can_map(int fd, int prot);

/* Whether any page of @span has been written to, and now differs from the file. */
bool swap_finds_patch(const struct remote *remote, const struct hp_source *source,
		      struct hp_span span);

/*
 * HP_OK when the bytes of @swap are the file's. This compares all that are not mapped from the
 * file, while the process runs. In a pause it is then enough that the mapping is the same, and
 * unwritten.
 */
enum hp_reason swap_verify(const struct swaps *swaps, const struct swap *swap);

/* Unless there has been one, makes a pause that changes nothing. That finds most refusals early. */
enum refusal swaps_check_process(struct remote *remote);

/*
 * Does those that have a descriptor, and no reason. We exit between two pauses if remote->parent
 * has ended.
 */
enum refusal swaps_run(const struct swaps *swaps);

static inline bool swap_is_done(const struct swap *swap)
{
	return swap->is_tried && !swap->reason;
}

#endif
