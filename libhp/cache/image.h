/* Opening a shared image, and filling it once for all processes. cache.h describes the files. */
#ifndef HP_CACHE_IMAGE_H
#define HP_CACHE_IMAGE_H

#include "libhp/cache/fill.h"
#include "libhp/cache/slots.h"

/*
 * Returns a descriptor of the whole image of @content in the cache @dir, holding the lock that
 * marks it as in use; or -1 with a reason. @key names the content: see proof.h. A new image
 * needs one of @slots, unless that is NULL. With fills_for_all, @dir is the one for all users.
 */
int hp_image_get(int dir, struct hp_hash key, const struct hp_slots *slots,
		 const struct hp_content *content, const struct hp_settings *settings,
		 enum hp_reason *reason);

/* The same for an image that root has filled in the directory for all users. Fills none. */
int hp_image_open_for_all(int dir, struct hp_hash key, const struct hp_content *content);

#endif
