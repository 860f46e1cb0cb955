#include "hugepagectl/perf-map/perf_map_update.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/perf-map/perfmap.h"
#include "hugepagectl/proc/logfile.h"
#include "hugepagectl/util/cli.h"

/* Enough of a map file's status to notice that somebody wrote to it. Zeros when it is missing. */
struct file_state {
	off_t size;
	struct timespec modified;
};

/* What the earlier updates did for one process. */
struct mapped_process {
	uid_t owner; /* kept, because /proc does not tell once the process has ended */
	struct file_state states[HP_PERFMAP_MAX_PATHS]; /* of its map files, as we left them */
	size_t nr_states;
	struct map written; /* has a key for each piece of code that is in those files */
};

/* Collects the new code of one process, so that its files are read once. */
struct update {
	struct perf_map_history *history;
	const struct perf_map_listener *listener;
	pid_t pid;
	struct hp_perfmap map;
	struct mapped_process *process; /* NULL before the first */
	int err;
};

static struct mapped_process *process_of(struct perf_map_history *history, pid_t pid)
{
	size_t index = map_index(&history->indexes, "%d", pid);

	if (index >= history->count)
		*cli_append(history->processes, history->count) =
			(struct mapped_process){ .owner = geteuid() };
	return &history->processes[index];
}

void perf_map_history_free(struct perf_map_history *history)
{
	for (size_t i = 0; i < history->count; i++)
		map_free(&history->processes[i].written);
	free(history->processes);
	map_free(&history->indexes);
	*history = (struct perf_map_history){ 0 };
}

/* Reads the states of the files of @map. Returns whether they differ from the last ones. */
static bool read_states(struct mapped_process *process, const struct hp_perfmap *map)
{
	bool has_changed = process->nr_states != map->nr_paths;

	for (size_t i = 0; i < map->nr_paths; i++) {
		struct file_state *state = &process->states[i];
		struct stat status = { 0 };

		lstat(map->paths[i], &status);
		has_changed |= state->size != status.st_size ||
			       state->modified.tv_sec != status.st_mtim.tv_sec ||
			       state->modified.tv_nsec != status.st_mtim.tv_nsec;
		*state = (struct file_state){ status.st_size, status.st_mtim };
	}
	process->nr_states = map->nr_paths;
	return has_changed;
}

static void begin(struct update *update, pid_t pid)
{
	struct mapped_process *process = process_of(update->history, pid);

	update->pid = pid;
	update->process = process;
	process->owner = hp_process_owner(pid, process->owner);
	hp_perfmap_init(&update->map, pid, process->owner);
	/* A JIT may have truncated the map, or written over our lines. */
	if (read_states(process, &update->map))
		map_free(&process->written);
}

/* Marks the code of @path in @span as written. Returns false if it was already. */
static bool mark_as_written(struct update *update, const char *path, struct hp_span span)
{
	return !(*map_at(&update->process->written, "%" PRIxPTR "-%" PRIxPTR " %s", span.start,
			 span.end, path))++;
}

static void keep_first_error(struct update *update, int err)
{
	if (err < 0 && !update->err)
		update->err = err;
}

static void save(struct update *update)
{
	const struct perf_map_listener *listener = update->listener;
	const struct hp_perfmap *map = &update->map;

	for (size_t i = 0; i < map->nr_paths; i++) {
		int err = hp_perfmap_save(map, i);

		keep_first_error(update, err);
		if (listener && err <= 0)
			listener->map_written(listener->context, update->pid, map->paths[i],
					      map->lines.count, err);
	}
	read_states(update->process, map);
}

static void finish(struct update *update)
{
	if (update->map.lines.count)
		save(update);
	hp_perfmap_free(&update->map);
}

int perf_map_from_usage(struct perf_map_history *history, pid_t pid, const struct hp_usage *usage,
			const struct perf_map_listener *listener)
{
	struct update update = { .history = history, .listener = listener };

	begin(&update, pid);
	for (size_t i = 0; i < usage->nr_files; i++) {
		const struct hp_file_usage *file = &usage->files[i];
		int err;

		if (!hp_span_len(file->moved) || !mark_as_written(&update, file->path, file->moved))
			continue;
		err = hp_perfmap_add_moved(&update.map, file);
		keep_first_error(&update, err);
		if (listener)
			listener->symbols_read(file, err);
	}
	finish(&update);
	return update.err;
}

int perf_map_write(struct perf_map_history *history, pid_t pid)
{
	struct hp_usage usage;
	int err = hp_usage_read(pid, &usage);

	if (err)
		return err == -ESRCH ? 0 : err;
	err = perf_map_from_usage(history, pid, &usage, NULL);
	hp_usage_free(&usage);
	return err;
}

static void visit_logged(const struct hp_logged_outcome *logged, void *context)
{
	struct hp_span span = { logged->address, logged->address + logged->size };
	enum hp_backend backend = logged->outcome.backend;
	struct update *update = context;

	if (logged->kind != HP_CODE || backend == HP_THP || backend == HP_SMALL)
		return;
	if (!update->process || logged->pid != update->pid) {
		finish(update);
		begin(update, logged->pid);
	}
	if (mark_as_written(update, logged->path, span))
		keep_first_error(update, hp_perfmap_add_segment(&update->map, logged->path,
								logged->index, logged->address));
}

int perf_map_from_log(struct perf_map_history *history, const char *log_path)
{
	struct update update = { .history = history };

	keep_first_error(&update, hp_logfile_read(log_path, visit_logged, &update));
	finish(&update);
	return update.err;
}
