/* The quiet, repeated side of perf maps: what perf_map.h promises to `run --perf-map`. */
#include "hugepagectl/process/perf_map_update.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/process/logfile.h"
#include "hugepagectl/process/perfmap.h"

/*
 * What earlier calls did, by PID: the process's "owner"; the "stamp" of its files as we left them;
 * and "done", an object with a key for each piece of code that is in them.
 */
static json_t *history;

/* Collects the new code of one process, so that its files are read once. */
struct update {
	pid_t pid; /* 0 while there is none */
	struct hp_perfmap map;
	json_t *past;
	int err;
};

static json_t *stamp_of(const struct hp_perfmap *map)
{
	json_t *stamp = cli_must(json_array());

	for (size_t i = 0; i < map->nr_paths; i++) {
		struct stat status = { 0 };

		lstat(map->paths[i], &status);
		json_array_append_new(stamp, json_pack("[III]", (json_int_t)status.st_size,
						       (json_int_t)status.st_mtim.tv_sec,
						       (json_int_t)status.st_mtim.tv_nsec));
	}
	return stamp;
}

static json_t *past_of(pid_t pid)
{
	char key[16];

	snprintf(key, sizeof(key), "%d", pid);
	if (!history)
		history = cli_must(json_object());
	if (!json_object_get(history, key))
		json_object_set_new(history, key,
				    json_pack("{sI s{}}", "owner", (json_int_t)geteuid(), "done"));
	return cli_must(json_object_get(history, key));
}

static void begin(struct update *update, pid_t pid)
{
	json_t *past = past_of(pid), *stamp;
	uid_t owner = hp_process_owner(pid, cli_int(past, "owner"));

	update->pid = pid;
	update->past = past;
	hp_perfmap_init(&update->map, pid, owner);
	json_object_set_new(past, "owner", json_integer(owner));
	/* A JIT may have truncated the map, or written over our lines. */
	stamp = stamp_of(&update->map);
	if (!json_equal(stamp, json_object_get(past, "stamp")))
		json_object_clear(json_object_get(past, "done"));
	json_object_set_new(past, "stamp", stamp);
}

/* Whether the code of @path in @span is new; it is not the next time. */
static bool claim(struct update *update, const char *path, struct hp_span span)
{
	json_t *done = json_object_get(update->past, "done");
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
	if (json_object_size(update->map.lines)) {
		for (size_t i = 0; i < update->map.nr_paths; i++)
			note(update, hp_perfmap_save(&update->map, i));
		json_object_set_new(update->past, "stamp", stamp_of(&update->map));
	}
	hp_perfmap_free(&update->map);
	update->pid = 0;
}

int perf_map_write(pid_t pid)
{
	struct update update = { 0 };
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

	if (logged->kind != HP_CODE || (backend != HP_POOL && backend != HP_COPY))
		return;
	if (logged->pid != update->pid) {
		finish(update);
		begin(update, logged->pid);
	}
	if (claim(update, logged->path, span))
		note(update, hp_perfmap_add_segment(&update->map, logged->path, logged->index,
						    logged->address));
}

int perf_map_from_log(const char *log_path)
{
	struct update update = { 0 };

	note(&update, hp_logfile_read(log_path, visit_logged, &update));
	finish(&update);
	return update.err;
}
