#include "hugepagectl/perf-map/perf_map_once.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"

static bool add_files(struct hp_perfmap *map, const struct hp_usage *usage)
{
	bool complete = true;

	for (size_t i = 0; i < usage->nr_files; i++) {
		const struct hp_file_usage *file = &usage->files[i];
		int err = hp_span_len(file->moved) ? hp_perfmap_add_moved(map, file) : 0;

		if (err) {
			cli_warn("cannot read the symbols of %s: %s; if the file was replaced, "
				 "restart the process",
				 file->path, strerror(-err));
			complete = false;
		} else if (file->bytes_on[HP_SHM]) {
			/* perf reads the map only for what it takes for anonymous memory. */
			cli_warn(
				"%s is on shm: perf names it only if it saw the process start; to attach later, run 'hugepagectl detach' first",
				file->path);
		} else if (file->bytes_on[HP_POOL] && !file->shared) {
			/* In /proc/PID/maps, perf knows hugetlb pages only by their mount. */
			cli_warn("%s is a private copy: perf names it only if it saw the process "
				 "start; to attach later, share it (run --report tells how)",
				 file->path);
		}
	}
	return complete;
}

static void add_written(struct written_maps *written, pid_t pid, const char *path,
			size_t nr_symbols)
{
	struct written_map *map = cli_append(written->items, written->count);

	*map = (struct written_map){ .pid = pid, .nr_symbols = nr_symbols };
	snprintf(map->path, sizeof(map->path), "%s", path);
}

/* Adds an entry to @written for each file. */
static bool save(const struct hp_perfmap *map, pid_t pid, struct written_maps *written)
{
	size_t nr_symbols = hp_perfmap_nr_lines(map);
	bool complete = true;

	for (size_t i = 0; nr_symbols && i < map->nr_paths; i++) {
		int err = hp_perfmap_save(map, i);

		if (!err)
			add_written(written, pid, map->paths[i], nr_symbols);
		else if (err == -EPERM)
			cli_warn("%s is not a plain file of the process's user; remove it",
				 map->paths[i]);
		else if (err < 0)
			cli_warn("cannot write %s: %s", map->paths[i], strerror(-err));
		complete &= err >= 0;
	}
	return complete;
}

static bool map_process(pid_t pid, bool may_have_ended, struct written_maps *written)
{
	struct hp_perfmap map;
	struct hp_usage usage;
	int err = hp_usage_read(pid, &usage);
	bool complete;

	if (err == -ESRCH) {
		if (!may_have_ended)
			cli_warn("there is no process %d; for short ones, use run --perf-map", pid);
		return may_have_ended;
	}
	if (err) {
		cli_warn("cannot read process %d: %s; run this as its user or as root", pid,
			 strerror(-err));
		return false;
	}
	hp_perfmap_init(&map, pid, hp_process_owner(pid, geteuid()));
	complete = add_files(&map, &usage);
	complete &= save(&map, pid, written);
	hp_perfmap_free(&map);
	hp_usage_free(&usage);
	return complete;
}

bool perf_map_once(pid_t pid, bool with_descendants, struct written_maps *written)
{
	pid_t *pids = NULL;
	size_t nr_pids;
	bool complete;

	*written = (struct written_maps){ 0 };
	complete = map_process(pid, false, written);
	nr_pids = with_descendants ? hp_process_tree(pid, &pids) : 0;
	for (size_t i = 1; i < nr_pids; i++)
		complete &= map_process(pids[i], true, written);
	free(pids);
	return complete;
}
