/* What `attach` and `detach` both do during a pause. */
#ifndef HUGEPAGECTL_ATTACH_LIVE_SWAP_H
#define HUGEPAGECTL_ATTACH_LIVE_SWAP_H

#include "hugepagectl/attach/live/objects.h"
#include "hugepagectl/attach/remote/errand.h"

/* Checking and unmapping so much takes a few tenths of a millisecond. */
#define MAX_STEP (8 * HP_HUGE_SIZE)

struct steps {
	struct hp_span *items;
	size_t count;
};

/* Adds @span, cut into steps of at most @max_len that end on huge pages. */
void steps_add(struct steps *steps, struct hp_span span, size_t max_len);

/* Whether any page of @span has been written to, and now differs from the file. */
bool swap_finds_patch(const struct hp_source *source, struct hp_span span);

/* Bytes of a file that the process has as the descriptor @lent. */
struct piece {
	long lent;
	uint64_t offset;
	int prot, flags;
};

/*
 * A MAP_FIXED that fails may already have unmapped the code, so first try the same mapping in our
 * own process. What only the other process is denied, it is denied before anything is unmapped.
 */
enum hp_reason swap_map(struct injector *injector, struct hp_span span, struct piece piece);

/* Locks @span in memory if the rest of @loaded is locked. */
void swap_keep_lock(struct injector *injector, const struct loaded *loaded, struct hp_span span);

#endif
