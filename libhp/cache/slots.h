/*
 * Each offset of a file needs an image of its own, and an offset may never come again. So a segment
 * may have only a few images at offsets other than 0. Each of those takes a slot: a memo (memo.h)
 * that holds the image's key.
 */
#ifndef HP_CACHE_SLOTS_H
#define HP_CACHE_SLOTS_H

#include "libhp/cache/cache.h"
#include "libhp/plan/offset.h"

struct hp_slots {
	uint64_t segment;      /* names it, at any offset */
	enum hp_offset offset; /* a fixed one may take any of several slots; a likely one has one */
	struct hp_image_type type;
};

/*
 * Takes a slot for the image @key, which is about to be filled. If none is free, it evicts an image
 * that nobody has opened for a while. False when there is no such image. May leave the directory
 * locked.
 */
bool hp_slots_take(int dir, struct hp_slots slots, struct hp_hash key);

#endif
