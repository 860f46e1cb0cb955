#include "hugepagectl/status/status.h"

#include <errno.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"
#include "libhp/format/format.h"

static int by_code_size(const void *a, const void *b)
{
	const struct hp_file_usage *left = a, *right = b;

	return (left->code_bytes < right->code_bytes) - (left->code_bytes > right->code_bytes);
}

void status_complete(struct process_status *process)
{
	struct hp_usage *usage = &process->usage;

	if (usage->nr_files)
		qsort(usage->files, usage->nr_files, sizeof(*usage->files), by_code_size);
	process_command(process->pid, process->command, sizeof(process->command));
}

/* @status must have room for one more. */
static int add_process(struct status *status, pid_t pid)
{
	struct process_status *process = &status->processes[status->nr_processes];
	int err = hp_usage_read(pid, &process->usage);

	if (err)
		return err;
	process->pid = pid;
	status_complete(process);
	status->nr_processes++;
	return 0;
}

static void add_descendants(struct status *status, pid_t pid)
{
	pid_t *pids = NULL;
	size_t count = hp_process_tree(pid, &pids);

	if (count > 1)
		status->processes = cli_must(
			reallocarray(status->processes, count, sizeof(*status->processes)));
	for (size_t i = 1; i < count; i++)
		if (add_process(status, pids[i]) == -EACCES)
			cli_warn("process %d is left out: it belongs to another user", pids[i]);
	free(pids);
}

int status_read(pid_t pid, bool with_descendants, struct status *status)
{
	int err;

	*status = (struct status){ .processes = cli_must(malloc(sizeof(*status->processes))) };
	err = add_process(status, pid);
	if (!with_descendants || (err && err != -EACCES))
		return err;
	/* The top of a tree is often sudo, or a daemon of root's. */
	add_descendants(status, pid);
	if (err && status->nr_processes)
		cli_warn("process %d is left out: it belongs to another user", pid);
	return status->nr_processes ? 0 : err;
}

enum hp_backend status_main_backend(const struct hp_file_usage *file)
{
	enum hp_backend most = HP_POOL;

	for (enum hp_backend backend = HP_POOL; backend < HP_NR_BACKENDS; backend++)
		if (file->bytes_on[backend] > file->bytes_on[most])
			most = backend;
	return file->bytes_on[most] ? most : HP_SMALL;
}

const char *status_backend_name(const struct hp_file_usage *file)
{
	enum hp_backend backend = status_main_backend(file);

	return backend == HP_SMALL && file->huge_bytes ? "kernel" : hp_backend_name(backend);
}

bool status_is_large(const struct hp_file_usage *file)
{
	return file->huge_bytes || file->code_bytes >= HP_HUGE_SIZE;
}

static json_t *describe_file(const struct hp_file_usage *file)
{
	return json_pack("{so sI sI ss sb}", "path", hp_json_name(file->path), "code_bytes",
			 (json_int_t)file->code_bytes, "huge_bytes", (json_int_t)file->huge_bytes,
			 "backend", status_backend_name(file), "shared", file->shared);
}

json_t *status_describe(const struct process_status *process, bool with_small_files)
{
	const struct hp_usage *usage = &process->usage;
	json_t *files = cli_must(json_array());

	for (size_t i = 0; i < usage->nr_files; i++)
		if (with_small_files || status_is_large(&usage->files[i]))
			json_array_append_new(files, describe_file(&usage->files[i]));
	return json_pack("{si so sI sI so}", "pid", process->pid, "command",
			 hp_json_name(process->command), "code_bytes",
			 (json_int_t)usage->code_bytes, "huge_bytes", (json_int_t)usage->huge_bytes,
			 "files", files);
}
