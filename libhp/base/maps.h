/* The mappings of a process. Reading our own uses static buffers: hold the lock. */
#ifndef HP_BASE_MAPS_H
#define HP_BASE_MAPS_H

#include <sys/types.h>

#include "libhp/base/proc.h"
#include "libhp/base/span.h"

#define HP_OWN_MAPS HP_SELF "/maps"

/* A line of /proc/PID/maps. */
struct hp_mapping {
	struct hp_span span;
	int prot;
	bool is_private;
	uint64_t offset;
	dev_t device;
	ino_t inode;
	const char *path; /* points into the line */
	/* Only smaps has the rest, and only the tools read that. */
	size_t huge_bytes;
	bool is_hugetlb, is_advised;
};

bool hp_mapping_parse(const char *line, struct hp_mapping *mapping);

/*
 * Calls @visit for each mapping in the file @maps that ends after @from, in order, until it returns
 * false. They have no paths. Returns 0 or a negative errno.
 */
int hp_mappings_visit(const char *maps, uintptr_t from,
		      bool (*visit)(const struct hp_mapping *mapping, void *context),
		      void *context);
/* Our mapping at @addr; its path lasts until the next read. 0 or a negative errno. */
int hp_mapping_find(uintptr_t addr, struct hp_mapping *mapping);

#endif
