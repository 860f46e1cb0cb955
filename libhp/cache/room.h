/* Evicting unused images, to make room for another. All of these need the lock. */
#ifndef HP_CACHE_ROOM_H
#define HP_CACHE_ROOM_H

#include "libhp/cache/fill.h"
#include "libhp/cache/store.h"

/*
 * Evicts the oldest, so that @content fits the memory, the mount and the cap. When all would
 * not be enough it takes none. Returns HP_CACHE_FULL when the mount or the cap is in the way. It
 * does not report a pool with too few pages; the allocation does that. Sets content->owned.
 */
enum hp_reason hp_room_make(struct hp_store store, struct hp_content *content);

/* The same for a private copy, which only has to fit the pool or the memory. */
void hp_room_make_for_copy(struct hp_store store, const struct hp_content *content);

/*
 * Whether fewer than @max_images have names that start with @prefix, after evicting one that nobody
 * has opened for a minute. So such an image is replaced at most once in that time.
 */
bool hp_room_make_among(struct hp_store store, const char *prefix, size_t max_images);

/* Evicts all that nobody has opened for a minute. */
void hp_room_drop_idle(struct hp_store store);

/*
 * A library that is unpacked to a new name at each start leaves an image each time. So before a
 * fill of @len bytes, this evicts the images of that size whose files are gone. Other sizes stay,
 * since a file that is missing here may be another container's.
 */
void hp_room_drop_orphans(struct hp_store store, size_t len);

#endif
