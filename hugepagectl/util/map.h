/* A map from strings to numbers. Keys are given as printf formats. All zeros is an empty map. */
#ifndef HUGEPAGECTL_UTIL_MAP_H
#define HUGEPAGECTL_UTIL_MAP_H

#include <stddef.h>

struct map {
	void *root; /* of tsearch() */
	size_t count;
};

/* Where the key's number is; that starts as 0. The pointer is valid until map_free(). */
size_t *map_at(struct map *map, const char *key, ...) __attribute__((format(printf, 2, 3)));

/* Numbers the keys in the order of their first use, from 0: their indexes in a caller's array. */
size_t map_index(struct map *map, const char *key, ...) __attribute__((format(printf, 2, 3)));

void map_free(struct map *map);

#endif
