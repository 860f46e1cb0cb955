#include "hugepagectl/util/map.h"

#include <search.h>
#include <string.h>

#include "hugepagectl/util/cli.h"

struct pair {
	char *key;
	size_t index, number;
};

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct pair *)a)->key, ((const struct pair *)b)->key);
}

static void free_entry(void *entry)
{
	free(((struct pair *)entry)->key);
	free(entry);
}

/* Takes over @key. */
static struct pair *find_or_add(struct map *map, char *key)
{
	struct pair *new = cli_must(malloc(sizeof(*new))), **found;

	*new = (struct pair){ key, map->count, 0 };
	found = cli_must(tsearch(new, &map->root, by_key));
	if (*found == new)
		map->count++;
	else
		free_entry(new);
	return *found;
}

size_t *map_at(struct map *map, const char *key, ...)
{
	struct pair *entry;
	va_list args;

	va_start(args, key);
	entry = find_or_add(map, cli_vtext(key, args));
	va_end(args);
	return &entry->number;
}

size_t map_index(struct map *map, const char *key, ...)
{
	struct pair *entry;
	va_list args;

	va_start(args, key);
	entry = find_or_add(map, cli_vtext(key, args));
	va_end(args);
	return entry->index;
}

void map_free(struct map *map)
{
	tdestroy(map->root, free_entry);
	*map = (struct map){ 0 };
}
