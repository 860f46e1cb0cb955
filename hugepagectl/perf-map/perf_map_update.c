#include "hugepagectl/perf-map/perf_map_update.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/perf-map/perfmap.h"
#include "hugepagectl/proc/logfile.h"
#include "hugepagectl/util/cli.h"

/* Enough of a map file's status to notice that somebody wrote to it. Zeros when it is missing. */
struct stamp {
	off_t size;
	struct timespec modified;
};

/* What the earlier updates did for one process. */
struct past {
	pid_t pid;
	uid_t owner; /* kept, because /proc no longer tells once the process has ended */
	struct stamp stamps[HP_PERFMAP_MAX_PATHS]; /* of its map files, as we left them */
	size_t nr_stamps;
	json_t *done; /* a set, with a key for each piece of code that is in those files */
};

/* Collects the new code of one process, so that its files are read once. */
struct update {
	struct perf_map_history *history;
	pid_t pid; /* 0 while there is none */
	struct hp_perfmap map;
	struct past *past;
	int err;
};

static int by_pid(const void *a, const void *b)
{
	const struct past *left = a, *right = b;

	return (left->pid > right->pid) - (left->pid < right->pid);
}

static struct past *past_of(struct perf_map_history *history, pid_t pid)
{
	struct past **found = tfind(&(struct past){ .pid = pid }, &history->processes, by_pid);
	struct past *past;

	if (found)
		return *found;
	past = cli_must(malloc(sizeof(*past)));
	*past = (struct past){ .pid = pid, .owner = geteuid(), .done = cli_must(json_object()) };
	cli_must(tsearch(past, &history->processes, by_pid));
	return past;
}

static void free_past(void *node)
{
	struct past *past = node;

	json_decref(past->done);
	free(past);
}

void perf_map_history_free(struct perf_map_history *history)
{
	tdestroy(history->processes, free_past);
	history->processes = NULL;
}

/* Takes new stamps of the files of @map. Whether they differ from the last ones. */
static bool renew_stamps(struct past *past, const struct hp_perfmap *map)
{
	bool has_changed = past->nr_stamps != map->nr_paths;

	for (size_t i = 0; i < map->nr_paths; i++) {
		struct stamp *stamp = &past->stamps[i];
		struct stat status = { 0 };

		lstat(map->paths[i], &status);
		has_changed |= stamp->size != status.st_size ||
			       stamp->modified.tv_sec != status.st_mtim.tv_sec ||
			       stamp->modified.tv_nsec != status.st_mtim.tv_nsec;
		*stamp = (struct stamp){ status.st_size, status.st_mtim };
	}
	past->nr_stamps = map->nr_paths;
	return has_changed;
}

static void begin(struct update *update, pid_t pid)
{
	struct past *past = past_of(update->history, pid);

	update->pid = pid;
	update->past = past;
	past->owner = hp_process_owner(pid, past->owner);
	hp_perfmap_init(&update->map, pid, past->owner);
	/* A JIT may have truncated the map, or written over our lines. */
	if (renew_stamps(past, &update->map))
		json_object_clear(past->done);
}

/* Whether the code of @path in @span is new; it is not the next time. */
static bool claim(struct update *update, const char *path, struct hp_span span)
{
	json_t *done = update->past->done;
	bool is_new;
	char *key;

	if (asprintf(&key, "%" PRIxPTR "-%" PRIxPTR " %s", span.start, span.end, path) < 0)
		key = NULL;
	is_new = !json_object_get(done, cli_must(key));
	json_object_set_new_nocheck(done, key, json_null());
	free(key);
	return is_new;
}

static void note(struct update *update, int err)
{
	if (err < 0 && !update->err)
		update->err = err;
}

static void finish(struct update *update)
{
	if (!update->pid)
		return;
	if (hp_perfmap_nr_lines(&update->map)) {
		for (size_t i = 0; i < update->map.nr_paths; i++)
			note(update, hp_perfmap_save(&update->map, i));
		renew_stamps(update->past, &update->map);
	}
	hp_perfmap_free(&update->map);
	update->pid = 0;
}

int perf_map_write(struct perf_map_history *history, pid_t pid)
{
	struct update update = { .history = history };
	struct hp_usage usage;
	int err = hp_usage_read(pid, &usage);

	if (err)
		return err == -ESRCH ? 0 : err;
	begin(&update, pid);
	for (size_t i = 0; i < usage.nr_files; i++) {
		const struct hp_file_usage *file = &usage.files[i];

		if (hp_span_len(file->moved) && claim(&update, file->path, file->moved))
			note(&update, hp_perfmap_add_moved(&update.map, file));
	}
	finish(&update);
	hp_usage_free(&usage);
	return update.err;
}

static void visit_logged(const struct hp_logged_outcome *logged, void *context)
{
	struct hp_span span = { logged->address, logged->address + logged->size };
	enum hp_backend backend = logged->outcome.backend;
	struct update *update = context;

	if (logged->kind != HP_CODE || backend == HP_THP || backend == HP_SMALL)
		return;
	if (logged->pid != update->pid) {
		finish(update);
		begin(update, logged->pid);
	}
	if (claim(update, logged->path, span))
		note(update, hp_perfmap_add_segment(&update->map, logged->path, logged->index,
						    logged->address));
}

int perf_map_from_log(struct perf_map_history *history, const char *log_path)
{
	struct update update = { .history = history };

	note(&update, hp_logfile_read(log_path, visit_logged, &update));
	finish(&update);
	return update.err;
}
