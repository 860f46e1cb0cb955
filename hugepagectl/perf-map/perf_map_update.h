/*
 * Brings perf's map files up to date: once for `perf-map`, and again and again for `run
 * --perf-map`. Each update returns 0 or the first negative errno, having done all that it could.
 * Repeating one reads no symbols, writes nothing and repeats no error, unless there is new code or
 * somebody else has changed the map.
 */
#ifndef HUGEPAGECTL_PERF_MAP_PERF_MAP_UPDATE_H
#define HUGEPAGECTL_PERF_MAP_PERF_MAP_UPDATE_H

#include "hugepagectl/proc/usage.h"
#include "hugepagectl/util/map.h"

/* What the earlier updates did. All zeros is an empty history. */
struct perf_map_history {
	struct mapped_process *processes;
	size_t count;
	struct map indexes; /* by PID */
};

/* Is told the result of each read and each write; @err is 0 or a negative errno. */
struct perf_map_listener {
	void (*symbols_read)(const struct hp_file_usage *file, int err);
	void (*map_written)(void *context, pid_t pid, const char *path, size_t nr_symbols, int err);
	void *context;
};

void perf_map_history_free(struct perf_map_history *history);

/* For one live process, forked children included, which log nothing. One that has ended is 0. */
int perf_map_write(struct perf_map_history *history, pid_t pid);
/* The same, when the caller has read its @usage. @listener may be NULL. */
int perf_map_from_usage(struct perf_map_history *history, pid_t pid, const struct hp_usage *usage,
			const struct perf_map_listener *listener);

/*
 * For every process in the runtime's log, alive or not. A forked child that perf saw being born
 * needs no map of its own: perf keeps using the parent's.
 */
int perf_map_from_log(struct perf_map_history *history, const char *log_path);

#endif
