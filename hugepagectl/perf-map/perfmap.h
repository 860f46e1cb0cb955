/*
 * Writes names for remapped code where perf will look for them: once for `perf-map`, and again and
 * again for `run --perf-map`. An update does all that it can, and warns of the rest. Repeating one
 * reads no symbols and repeats no warning, unless there is new code or somebody has changed the
 * map.
 */
#ifndef HUGEPAGECTL_PERF_MAP_PERFMAP_H
#define HUGEPAGECTL_PERF_MAP_PERFMAP_H

#include <jansson.h>

#include "hugepagectl/proc/usage.h"
#include "hugepagectl/util/map.h"

/* Starts as zeros. Free the history with map_free(). */
struct perf_maps {
	struct map history;
	json_t *written; /* if not NULL, an array that gets an entry for each file */
	bool has_failed;
};

/* For one live process, forked children included, which log nothing. */
void perf_maps_from_usage(struct perf_maps *maps, pid_t pid, const struct hp_usage *usage);

/*
 * For every process in the runtime's log, alive or not. A forked child that perf saw being born
 * needs no map of its own: perf keeps using the parent's.
 */
void perf_maps_from_log(struct perf_maps *maps, const char *log_path);

#endif
