/* Opening a shared image, and filling it once for all processes. cache.h describes the files. */
#ifndef HP_CACHE_IMAGE_H
#define HP_CACHE_IMAGE_H

#include "libhp/cache/fill.h"
#include "libhp/cache/slots.h"

/*
 * Returns a descriptor of the whole image of @content in the cache @dir, holding the lock that
 * marks it as in use; or -1 with a reason. @key names the content: see proof.h. A new image
 * needs one of @slots, unless that is NULL.
 */
int hp_image_get(int dir, struct hp_hash key, const struct hp_slots *slots,
		 const struct hp_content *content, const struct hp_settings *settings,
		 enum hp_reason *reason);

/* Whether hp_image_get() would find an image without tables, and need no fill. It is only a
 * forecast. */
bool hp_image_exists(int dir, struct hp_hash key, const struct hp_settings *settings);

/* Waits until nobody fills an image, and locks @dir. False when a filler is too slow for that. */
bool hp_image_take_turn(int dir);

#endif
