#include "libhp/core/linkmap.h"
#include "preload/preload.h"

#ifndef __GLIBC__
extern Elf64_Dyn _DYNAMIC[];
#endif

/* No lock is needed: the search ends at libc, and start-up objects never leave the list. */
void *hp_preload_find_next(void *_Atomic *cache, const char *name, void *otherwise)
{
	const struct link_map *map = hp_linkmap_head();
	void *function = NULL;

	while (map && map->l_ld != _DYNAMIC)
		map = map->l_next;
	while (map && !function && (map = map->l_next))
		function = hp_linkmap_function(map, name);
	if (!function)
		return otherwise;
	*cache = function;
	return function;
}
