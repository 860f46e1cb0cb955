/* The mappings of another process, from /proc/PID/maps. Unlike smaps, that walks no page table. */
#ifndef HUGEPAGECTL_PROCESS_MAPPINGS_H
#define HUGEPAGECTL_PROCESS_MAPPINGS_H

#include "libhp/base/maps.h"

struct mappings {
	struct hp_mapping *items; /* in address order; they own their paths */
	size_t count;
};

/* @pid may be any thread's. 0 or a negative errno; call mappings_free() in either case. */
int mappings_read(pid_t pid, struct mappings *mappings);
void mappings_free(struct mappings *mappings);

bool mapping_is_image(const struct hp_mapping *mapping);
/* Whether it is what a remap leaves: an image, a private copy or anonymous memory. */
bool mapping_may_be_moved(const struct hp_mapping *mapping);

/* The nearest other file, in the direction @step, that no gap separates from mapping @index. */
const struct hp_mapping *mappings_next_file(const struct mappings *mappings, size_t index,
					    int step);

#endif
