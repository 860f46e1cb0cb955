/* Opening a shared image, and filling it once for all processes. cache.h describes the files. */
#ifndef HP_CACHE_IMAGE_H
#define HP_CACHE_IMAGE_H

#include "libhp/cache/fill.h"
#include "libhp/cache/store.h"

struct hp_image {
	struct hp_store store;
	bool is_for_all; /* the store is the directory for all users */
	struct hp_content *content;
	struct hp_hash key; /* names the content: see proof.h */
	/*
	 * Each offset of a file needs an image of its own, and an offset may never come again. So
	 * the names of a segment's unaligned images start with one number, its family, and no image
	 * is filled while the family has max_family of them. 0 for no family, and for no limit.
	 */
	uint32_t family;
	size_t max_family;
};

/*
 * Returns a descriptor of the whole image, holding the lock that marks it as in use; or -1 with a
 * reason. It fills the image if need be.
 */
int hp_image_get(struct hp_image image, enum hp_reason *reason);

/* The same, but it fills none. */
int hp_image_find(const struct hp_image *image);

#endif
