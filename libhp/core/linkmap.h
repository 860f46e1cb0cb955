/* The loader's list of objects, read without calling into the loader. */
#ifndef HP_LINKMAP_H
#define HP_LINKMAP_H

#include <link.h>

#include "libhp/core/plan.h"

/* The main program, which heads the first namespace. NULL in a static program. */
const struct link_map *hp_linkmap_head(void);

/* The entry @tag of the object's dynamic section, or NULL. */
const Elf64_Dyn *hp_linkmap_entry(const struct link_map *map, Elf64_Sxword tag);

/* The default version of a function that the object exports, or NULL. Safe anywhere. */
void *hp_linkmap_function(const struct link_map *map, const char *name);

/*
 * Sets the headers of @object if they lie at its bias, as in nearly every library. This takes
 * constant time, needs no libc, and works in any namespace.
 */
bool hp_linkmap_find_headers(const struct link_map *map, struct hp_object *object);

/* Fills in all of @object but its path. Call it with the loader's list locked. */
bool hp_linkmap_describe(const struct link_map *map, struct hp_object *object);

#endif
