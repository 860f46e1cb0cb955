/* Names for a process's remapped code, written where perf will look for them. */
#ifndef HUGEPAGECTL_PERF_MAP_PERFMAP_H
#define HUGEPAGECTL_PERF_MAP_PERFMAP_H

#include <sys/types.h>

#include "hugepagectl/perf-map/mapfile.h"
#include "hugepagectl/proc/usage.h"

#define HP_PERFMAP_PATH_SIZE 64
#define HP_PERFMAP_MAX_PATHS 2

struct hp_perfmap {
	uid_t owner;
	char root[32]; /* the process's root directory; empty when it shares our mounts */
	/*
	 * First our own /tmp/perf-PID.map, which outlives the process. For a container also the one
	 * in its /tmp, under the PID that it has there: perf reads only that one while it exists.
	 */
	char paths[HP_PERFMAP_MAX_PATHS][HP_PERFMAP_PATH_SIZE];
	size_t nr_paths;
	struct hp_map_lines lines; /* to be written */
};

/* The user whose process @pid is; @otherwise when it has ended. */
uid_t hp_process_owner(pid_t pid, uid_t otherwise);

/* Starts an empty map. A process that has ended is taken to have shared our mounts. */
void hp_perfmap_init(struct hp_perfmap *map, pid_t pid, uid_t owner);
void hp_perfmap_free(struct hp_perfmap *map);

/* The rest return 0 or a negative errno; -ENOEXEC when the file is not what was loaded. */

/* Adds the code of a live process that is no longer mapped from its @file. */
int hp_perfmap_add_moved(struct hp_perfmap *map, const struct hp_file_usage *file);
/* Adds program header @index of the file @path, whose first byte is or was at @address. */
int hp_perfmap_add_segment(struct hp_perfmap *map, const char *path, size_t index,
			   uintptr_t address);
/*
 * Merges the lines into map->paths[@which], as hp_mapfile_merge() does. Returns 1 for a container
 * without a writable /tmp, where perf falls back on our own file.
 */
int hp_perfmap_save(const struct hp_perfmap *map, size_t which);

#endif
