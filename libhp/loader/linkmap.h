/* The loader's list of objects, read without calling into the loader. */
#ifndef HP_LOADER_LINKMAP_H
#define HP_LOADER_LINKMAP_H

#include <link.h>

#include "libhp/headers/headers.h"

/* The main program, which heads the first namespace. NULL in a static program. */
const struct link_map *hp_linkmap_head(void);

/* The preloaded object with the file name @name, or NULL. Safe anywhere. */
const struct link_map *hp_linkmap_find_preload(const char *name);

/* The entry @tag of the object's dynamic section, or NULL. */
const Elf64_Dyn *hp_linkmap_entry(const struct link_map *map, Elf64_Sxword tag);

/* The default version of a function that the object exports, or NULL. Safe anywhere. */
void *hp_linkmap_function(const struct link_map *map, const char *name);

/* Fills in all of @object but its path. The headers go to @room if they are only in the file. */
bool hp_linkmap_describe(const struct link_map *map, Elf64_Phdr room[HP_MAX_HEADERS],
			 struct hp_object *object);

/* False if no segment of @kinds, a bit for each, has a whole huge page. Safe anywhere. */
bool hp_linkmap_may_have_page(const struct link_map *map, unsigned int kinds, bool edges);

/* Whether the loader writes to the object's code while it relocates it. */
bool hp_linkmap_relocates_code(const struct hp_object *object);

#endif
