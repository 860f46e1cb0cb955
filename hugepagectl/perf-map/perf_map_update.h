/*
 * Keeps perf's map files up to date for `run --perf-map`. Both updates print nothing, and return
 * 0 or the first negative errno, having done all that they could. Repeating one reads no symbols,
 * writes nothing and repeats no error, unless there is new code or somebody else changed the map.
 */
#ifndef HUGEPAGECTL_PERF_MAP_PERF_MAP_UPDATE_H
#define HUGEPAGECTL_PERF_MAP_PERF_MAP_UPDATE_H

#include <sys/types.h>

/* What the earlier updates did. All zeros is an empty history. */
struct perf_map_history {
	void *processes; /* a tsearch(3) tree, by PID */
};

void perf_map_history_free(struct perf_map_history *history);

/* For one live process, forked children included, which log nothing. One that has ended is 0. */
int perf_map_write(struct perf_map_history *history, pid_t pid);

/*
 * For every process in the runtime's log, alive or not. A forked child that perf saw being born
 * needs no map of its own: perf keeps using the parent's.
 */
int perf_map_from_log(struct perf_map_history *history, const char *log_path);

#endif
