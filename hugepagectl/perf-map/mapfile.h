/*
 * /tmp/perf-PID.map, where perf looks for the names of code that it takes for a JIT's: anonymous
 * memory, and every hugetlb mapping. Each line is "START SIZE NAME", with numbers in hex.
 */
#ifndef HUGEPAGECTL_PERF_MAP_MAPFILE_H
#define HUGEPAGECTL_PERF_MAP_MAPFILE_H

#include <sys/types.h>

#include "hugepagectl/perf-map/symbols.h"

struct hp_map_lines {
	char **items; /* each ends with a newline */
	size_t count;
};

/*
 * Adds to @lines a line for each function that lies in @code when its file is loaded at @bias. Code
 * without a symbol is called "[@file_name]", so that its samples still count for their library.
 */
void hp_mapfile_describe(struct hp_map_lines *lines, const struct hp_symbols *symbols,
			 uintptr_t bias, struct hp_span code, const char *file_name);
void hp_map_lines_free(struct hp_map_lines *lines);

/*
 * Appends those of @lines that the file @path lacks. It is never truncated or replaced, because a
 * JIT may have it open. A new file belongs to @owner, the process's user, whose JIT may want it
 * later, and is private, since it gives addresses away.
 *
 * Returns 0 or a negative errno: -EPERM when @path is anything but a regular file with one name
 * that belongs to @owner or to us, or when its directory is a symlink.
 */
int hp_mapfile_merge(const char *path, uid_t owner, const struct hp_map_lines *lines);

#endif
