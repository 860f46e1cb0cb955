/* Reads every process's parent, since not all kernels have the "children" files. */
#include "hugepagectl/process/process_tree.h"

#include <dirent.h>
#include <stdlib.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/process/process_state.h"

size_t process_list(pid_t **pids)
{
	DIR *proc = opendir("/proc");
	const struct dirent *entry;
	size_t count = 0;

	*pids = NULL;
	while (proc && (entry = readdir(proc)))
		if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
			*cli_append(*pids, count) = (pid_t)strtol(entry->d_name, NULL, 10);
	if (proc)
		closedir(proc);
	return count;
}

size_t hp_process_tree(pid_t pid, pid_t **pids)
{
	pid_t *all;
	size_t nr_all = process_list(&all), count = 0;
	pid_t *parents = cli_must(calloc(nr_all + 1, sizeof(*parents)));

	for (size_t i = 0; i < nr_all; i++)
		parents[i] = process_parent(all[i]);
	*pids = cli_must(calloc(nr_all + 1, sizeof(**pids)));
	(*pids)[count++] = pid;
	for (size_t next = 0; next < count; next++)
		for (size_t i = 0; i < nr_all; i++)
			if (parents[i] == (*pids)[next] && all[i] != pid)
				(*pids)[count++] = all[i];
	free(parents);
	free(all);
	return count;
}

void process_add_threads(pid_t pid, struct thread **threads, size_t *count)
{
	const struct dirent *entry;
	char path[32];
	DIR *tasks;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	tasks = opendir(path);
	while (tasks && (entry = readdir(tasks)))
		if (entry->d_name[0] != '.')
			*cli_append(*threads, *count) =
				(struct thread){ pid, (pid_t)strtol(entry->d_name, NULL, 10) };
	if (tasks)
		closedir(tasks);
}

size_t process_tree_threads(pid_t pid, struct thread **threads)
{
	pid_t *pids;
	size_t nr_pids = hp_process_tree(pid, &pids);
	size_t count = 0;

	*threads = NULL;
	for (size_t i = 0; i < nr_pids; i++)
		process_add_threads(pids[i], threads, &count);
	free(pids);
	return count;
}
