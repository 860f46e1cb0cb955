/* The mappings of a process with their huge pages, from /proc/PID/smaps. */
#ifndef HUGEPAGECTL_PROCESS_AREAS_H
#define HUGEPAGECTL_PROCESS_AREAS_H

#include <stdio.h>

#include "libhp/base/maps.h"

struct hp_area {
	struct hp_mapping mapping; /* owns its path */
	size_t huge_bytes;
	bool is_hugetlb, is_advised;
};

struct hp_areas {
	struct hp_area *items; /* in address order */
	size_t count;
};

/* All return 0 or a negative errno. Call hp_areas_free() in either case. */
int hp_areas_read(pid_t pid, struct hp_areas *areas);
/* @name may be "maps", which is quicker, and gives only the mappings. */
int hp_areas_read_file(pid_t pid, const char *name, struct hp_areas *areas);
int hp_areas_parse(FILE *smaps, struct hp_areas *areas);
void hp_areas_free(struct hp_areas *areas);

/* Those of the areas that @span touches. */
size_t hp_areas_huge_bytes(const struct hp_areas *areas, struct hp_span span);

#endif
