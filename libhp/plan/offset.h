/*
 * An object's offset is its distance from a 2 MiB boundary. Processes can share an image only if
 * they have the object at the same offset. The kernel picks a random place for the first mapping,
 * and packs later ones against it. So the offset is random, unless something aligned comes between:
 *
 * - At start-up that is the anchor: libhp-preload.so asks to be aligned, which glibc does from 2.35
 *   on, and the libraries that are loaded after it are packed against it.
 * - In dlopen() it is the plugs: see libhp/loader/plugs.h.
 *
 * Everything here is pure.
 */
#ifndef HP_PLAN_OFFSET_H
#define HP_PLAN_OFFSET_H

#include "libhp/plan/segment.h"

#define HP_ANCHOR_ALIGN (2 * HP_HUGE_SIZE) /* scripts/set-load-align sets it */
#define HP_MAX_OFFSETS 4		   /* for which one segment has images, besides 0 */

enum hp_offset {
	HP_OFFSET_RANDOM,
	HP_OFFSET_LIKELY, /* other processes may have it too */
	HP_OFFSET_FIXED,  /* every process that loads the same files has it */
	HP_OFFSET_ASKED	  /* the user wants an image for it, however many there are */
};

/* The start-up libraries after the anchor, so far. Starts as zeros. */
struct hp_after_anchor {
	size_t small_bytes;
};

/* Adds the next of those libraries, and tells about its offset. */
enum hp_offset hp_after_anchor_add(struct hp_after_anchor *after_anchor,
				   const struct hp_object *object);

/* The addresses that the loader takes for @object, at a bias of 0. */
struct hp_span hp_object_span(const struct hp_object *object);
/* The largest p_align of its segments, and at least the page size. */
size_t hp_object_align(const struct hp_object *object);
#endif
