/* Opening a segment's shared image, and filling it once for all processes. See cache.h. */
#ifndef HP_CACHE_IMAGE_H
#define HP_CACHE_IMAGE_H

#include "libhp/remap/source.h"

/*
 * Returns a descriptor of the whole image in the cache @dir, holding the lock that marks it as in
 * use; or -1 with a reason.
 */
int hp_image_get(int dir, const struct hp_source *source, const struct hp_settings *settings,
		 enum hp_reason *reason);

#endif
