#include "hugepagectl/perf-map/perfmap.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/perf-map/mapfile.h"
#include "hugepagectl/proc/logfile.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"

/* Collects the new code of one process, so that its maps are read once. */
struct update {
	struct perf_maps *maps;
	pid_t pid;
	uid_t owner;
	struct proc_path root; /* of the process; empty when it shares our mounts, or has ended */
	/*
	 * First our own /tmp/perf-PID.map, which outlives the process. For a container also the one
	 * in its /tmp, under the PID that it has there: perf reads only that one while it exists.
	 */
	char paths[2][96];
	size_t version; /* of those files: it grows when somebody else has written to them */
	struct hp_map_lines lines;
};

static size_t *remembered(const struct update *update, const char *what)
{
	return map_at(&update->maps->history, "%d %s", update->pid, what);
}

/* Whether the sizes or times of the maps have changed since the last call. */
static bool have_changed(const struct update *update)
{
	size_t *last = remembered(update, "state"), before = *last;
	struct stat st;

	*last = 0;
	for (size_t i = 0; i < 2; i++)
		if (!lstat(update->paths[i], &st))
			*last += st.st_size + st.st_mtim.tv_sec * 1000000000 + st.st_mtim.tv_nsec;
	return *last != before;
}

static void begin(struct update *update, pid_t pid)
{
	struct proc_status status;
	struct stat ours, theirs;
	const char *ids;
	size_t *owner; /* plus 1; kept, because /proc does not tell once the process has ended */

	*update = (struct update){ .maps = update->maps, .pid = pid };
	proc_status_read(pid, pid, &status);
	/* Not the owner of /proc/PID, which is root once a process has changed its user. */
	owner = remembered(update, "owner");
	*owner = *status.text ? (size_t)proc_status_number(&status, "Uid") + 1 : *owner;
	update->owner = *owner ? *owner - 1 : geteuid();
	snprintf(update->paths[0], sizeof(update->paths[0]), "/tmp/perf-%d.map", pid);
	if (!stat(process_path(pid, "ns/mnt").text, &theirs) && !stat("/proc/self/ns/mnt", &ours) &&
	    ours.st_ino != theirs.st_ino) {
		/* It has one id for each nested namespace, and getpid() gives it the last. */
		ids = proc_status_text(&status, "NStgid");
		while (ids[strcspn(ids, "\t\n")] == '\t')
			ids = strchr(ids, '\t') + 1;
		update->root = process_path(pid, "root");
		snprintf(update->paths[1], sizeof(update->paths[1]), "%s/tmp/perf-%ld.map",
			 update->root.text, *ids ? strtol(ids, NULL, 10) : pid);
	}
	/* A JIT may have truncated the map, or written over our lines. */
	update->version = *remembered(update, "version") += have_changed(update);
}

/* Without a @segment, @file says where it is loaded. -ENOEXEC if the file is not what was loaded.
 */
static int describe(struct update *update, const struct hp_elf *elf,
		    const struct hp_file_usage *file, const size_t *segment)
{
	struct hp_symbols symbols;
	uintptr_t bias;
	int err;

	if (segment && *segment < elf->nr_phdr && elf->phdr[*segment].p_type == PT_LOAD)
		bias = file->moved.start - elf->phdr[*segment].p_vaddr;
	else if (segment || !hp_elf_bias(elf, file->mapped_at, file->mapped_offset, &bias))
		return -ENOEXEC;
	err = hp_symbols_read(elf, update->root.text, &symbols);
	if (!err)
		hp_mapfile_describe(&update->lines, &symbols, bias, file->moved,
				    basename(file->path));
	hp_symbols_free(&symbols);
	return err;
}

static void add(struct update *update, const struct hp_file_usage *file, const size_t *segment)
{
	struct hp_elf elf;
	char *path;
	int err;

	if (!hp_span_len(file->moved) ||
	    (*map_at(&update->maps->history, "%d %zu %zx-%zx %s", update->pid, update->version,
		     file->moved.start, file->moved.end, file->path))++)
		return;
	path = cli_text("%s%s", update->root.text, file->path);
	err = hp_elf_open(path, &elf);
	free(path);
	if (!err) {
		err = describe(update, &elf, file, segment);
		hp_elf_close(&elf);
	}
	update->maps->has_failed |= err;
	if (err)
		cli_warn(
			"cannot read the symbols of %s: %s; if the file was replaced, restart the process",
			file->path, strerror(-err));
}

static void save(const struct update *update, const char *path)
{
	int err = hp_mapfile_merge(path, update->owner, &update->lines);

	/* For a container without a writable /tmp, perf falls back on our own file. */
	if (path != update->paths[0] && (err == -EROFS || err == -ENOENT))
		return;
	update->maps->has_failed |= err;
	if (err == -EPERM)
		cli_warn("%s is not a plain file of the process's user; remove it", path);
	else if (err)
		cli_warn("cannot write %s: %s", path, strerror(-err));
	else if (update->maps->written)
		json_array_append_new(
			update->maps->written,
			cli_must(json_pack("{si ss sI}", "pid", update->pid, "path", path,
					   "symbols", (json_int_t)update->lines.count)));
}

static void finish(struct update *update)
{
	if (!update->lines.count)
		return;
	for (size_t i = 0; i < 2 && *update->paths[i]; i++)
		save(update, update->paths[i]);
	have_changed(update);
	hp_map_lines_free(&update->lines);
}

void perf_maps_from_usage(struct perf_maps *maps, pid_t pid, const struct hp_usage *usage)
{
	struct update update = { .maps = maps };

	begin(&update, pid);
	for (size_t i = 0; i < usage->nr_files; i++)
		add(&update, &usage->files[i], NULL);
	finish(&update);
}

static void visit_logged(const struct hp_logged_outcome *logged, void *context)
{
	struct hp_file_usage file = { .path = (char *)logged->path,
				      .moved = { logged->address,
						 logged->address + logged->size } };
	enum hp_backend backend = logged->outcome.backend;
	struct update *update = context;

	if (logged->kind != HP_CODE || backend == HP_THP || backend == HP_SMALL)
		return;
	if (logged->pid != update->pid) {
		finish(update);
		begin(update, logged->pid);
	}
	add(update, &file, &logged->index);
}

void perf_maps_from_log(struct perf_maps *maps, const char *log_path)
{
	struct update update = { .maps = maps };

	hp_logfile_read(log_path, visit_logged, &update);
	finish(&update);
}
