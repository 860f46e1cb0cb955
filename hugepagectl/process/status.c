#include "hugepagectl/process/status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/process/process_tree.h"

static int by_code_size(const void *a, const void *b)
{
	const struct hp_file_usage *left = a, *right = b;

	return (left->code_bytes < right->code_bytes) - (left->code_bytes > right->code_bytes);
}

static void read_command(pid_t pid, char *command, int size)
{
	char path[32];
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	file = fopen(path, "re");
	if (!file || !fgets(command, size, file))
		command[0] = '\0';
	if (file)
		fclose(file);
	*strchrnul(command, '\n') = '\0';
}

/* @status must have room for one more. */
static int add_process(struct status *status, pid_t pid)
{
	struct process_status *process = &status->processes[status->nr_processes];
	struct hp_usage *usage = &process->usage;
	int err = hp_usage_read(pid, usage);

	if (err)
		return err;
	if (usage->nr_files)
		qsort(usage->files, usage->nr_files, sizeof(*usage->files), by_code_size);
	process->pid = pid;
	read_command(pid, process->command, sizeof(process->command));
	status->nr_processes++;
	return 0;
}

static int add_descendants(struct status *status, pid_t pid)
{
	pid_t *pids = NULL;
	ssize_t count = hp_process_tree(pid, &pids);

	if (count > 1)
		status->processes = cli_must(
			reallocarray(status->processes, count, sizeof(*status->processes)));
	for (ssize_t i = 1; i < count; i++)
		if (add_process(status, pids[i]) == -EACCES)
			cli_warn("process %d is left out: it belongs to another user", pids[i]);
	free(pids);
	return count < 0 ? (int)count : 0;
}

int status_read(pid_t pid, bool with_descendants, struct status *status)
{
	int err;

	*status = (struct status){ .processes = cli_must(malloc(sizeof(*status->processes))) };
	err = add_process(status, pid);
	return err || !with_descendants ? err : add_descendants(status, pid);
}

void status_free(struct status *status)
{
	for (size_t i = 0; i < status->nr_processes; i++)
		hp_usage_free(&status->processes[i].usage);
	free(status->processes);
}

enum hp_backend status_main_backend(const struct hp_file_usage *file)
{
	enum hp_backend most = HP_POOL;

	for (enum hp_backend backend = HP_POOL; backend < HP_NR_BACKENDS; backend++)
		if (file->bytes_on[backend] > file->bytes_on[most])
			most = backend;
	return file->bytes_on[most] ? most : HP_SMALL;
}
