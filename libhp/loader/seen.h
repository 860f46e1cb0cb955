/*
 * Which objects of the loader's list the runtime has dealt with.
 *
 * The loader counts its loads, but tells the count only under a lock that programs hold while they
 * run callbacks of their own. A hook must not wait for that. So the runtime keeps a list of its
 * own, and compares the two. Nothing here waits, or makes a system call.
 */
#ifndef HP_LOADER_SEEN_H
#define HP_LOADER_SEEN_H

#include "libhp/loader/linkmap.h"

/* Part of the loader's list, with both ends included. Empty when first is NULL. */
struct hp_objects {
	const struct link_map *first, *last;
};

/*
 * Catches up with the list as far as @last, or its end if that is NULL, and gives the objects that
 * are new. Only one thread may call this at a time, and the list must not change meanwhile.
 * @one_new is one of the new objects, or NULL. With it, the time does not depend on the number of
 * old ones.
 */
struct hp_objects hp_seen_update(const struct link_map *one_new, const struct link_map *last);

/*
 * An object announces itself, once for each load, by calling __gmon_start__ from its _init. Notes
 * that for the seen object whose _init holds @caller. False when there is none that has not done
 * so.
 */
bool hp_seen_announce(uintptr_t caller);
/* The object whose _init holds @caller, or NULL. The list must not change meanwhile. */
const struct link_map *hp_seen_find_caller(uintptr_t caller);

/* For any thread. A name for one load of an object; never 0. */
uint64_t hp_seen_key(const struct link_map *map);
/* Notes a single object outside an update. False when it was seen before. */
bool hp_seen_adopt(const struct link_map *map);
bool hp_seen_is_adopted(const struct link_map *map);
/* Whether an object has the file name that @name ends with. It may err, rarely. */
bool hp_seen_has_name(const char *name);
/* After an object was unloaded: the next one may get the same addresses, and so the same key. */
void hp_seen_forget(uint64_t key);

#endif
