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

#define hp_objects_foreach(map, objects)                            \
	for (const struct link_map *(map) = (objects).first; (map); \
	     (map) = (map) == (objects).last ? NULL : (map)->l_next)

/*
 * Catches up with the list as far as @last, or its end if that is NULL, and gives the objects that
 * are new. Only one thread may call this at a time, and the list must not change meanwhile.
 * @one_new is one of the new objects, or NULL. With it, the time does not depend on the number of
 * old ones.
 */
struct hp_objects hp_seen_update(const struct link_map *one_new, const struct link_map *last);

/*
 * An object announces itself, once for each load, by calling __gmon_start__ from its _init. Notes
 * that for the seen object whose _init holds @caller. False when there is no such object, or it has
 * announced itself already.
 */
bool hp_seen_announce(uintptr_t caller);
/* The object whose _init holds @caller, or NULL. The list must not change meanwhile. */
const struct link_map *hp_seen_find_caller(uintptr_t caller);

/* A number that identifies one load of an object; never 0. Any thread may call this. */
uint64_t hp_seen_key(const struct link_map *map);
/* Adds one object that dlopen() has returned, outside an update. False if it was seen before. */
bool hp_seen_add_opened(const struct link_map *map);
bool hp_seen_is_opened(const struct link_map *map);
/*
 * Whether an object has the file name that @name ends with. It compares hashes, so it is rarely
 * wrong.
 */
bool hp_seen_has_name(const char *name);
/* After an object was unloaded: the next one may get the same addresses, and so the same key. */
void hp_seen_forget(uint64_t key);

#endif
