/* What a cache directory holds: its images and their labels. */
#ifndef HP_CACHE_WALK_H
#define HP_CACHE_WALK_H

#include <limits.h>
#include <time.h>

#include "libhp/cache/cache.h"

struct hp_cache_entry {
	const char *name;
	int fd; /* open for the visit; locked exclusively unless in use */
	size_t size;
	struct timespec last_used;
	bool in_use;
};

/*
 * Visits the files that hold pages, whichever version made them, from @position on: 0, or what an
 * earlier call returned. Returns 0 at the end, or where to go on when @visit has returned false.
 */
int64_t hp_cache_walk(int dir, int64_t position,
		      bool (*visit)(const struct hp_cache_entry *entry, void *context),
		      void *context);

void hp_cache_write_label(int dir, const char *image, const char *path);
/* Cuts @label in two: the image's name stays, and the path is returned. NULL for no label. */
char *hp_cache_split_label(char *label);
/* The name of @image's label file; false without one. The search starts at position @near. */
bool hp_cache_find_label(int dir, const char *image, int64_t near, char label[NAME_MAX + 1]);
/* Removes an image and its label, unless it is in use. */
bool hp_cache_evict(int dir, const char *name, int64_t near);

#endif
