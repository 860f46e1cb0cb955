/* Segments that a program maps by itself, as a loader of its own would. */
#ifndef HP_LOADER_SELFMAP_H
#define HP_LOADER_SELFMAP_H

#include "libhp/plan/segment.h"

/* @part is a new private mapping of @fd. */
struct hp_self_mapped {
	const struct hp_settings *settings;
	int fd;
	struct hp_part part;
};

/*
 * Remaps what it holds of selected read-only segments, but only if the settings have the pool.
 * Without it, the hook on mmap() makes no system call of its own.
 */
void hp_selfmap_remap(struct hp_self_mapped mapped);

#endif
