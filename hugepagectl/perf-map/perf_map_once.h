/*
 * Writes perf's map files for `perf-map`: once, for live processes, and with a warning for each
 * thing that goes wrong. perf_map_update.h is the quiet and repeated way.
 */
#ifndef HUGEPAGECTL_PERF_MAP_PERF_MAP_ONCE_H
#define HUGEPAGECTL_PERF_MAP_PERF_MAP_ONCE_H

#include "hugepagectl/perf-map/perfmap.h"

struct written_map {
	pid_t pid;
	char path[HP_PERFMAP_PATH_SIZE];
	size_t nr_symbols;
};

struct written_maps {
	struct written_map *items; /* a process in a container may have two */
	size_t count;
};

/*
 * Whether nothing went wrong. A process whose code is all mapped from its files gets no map. Free
 * written->items in either case.
 */
bool perf_map_once(pid_t pid, bool with_descendants, struct written_maps *written);

#endif
