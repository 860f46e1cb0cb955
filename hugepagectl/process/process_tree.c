/* Reads every process's parent, since not all kernels have the "children" files. */
#include "hugepagectl/process/process_tree.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/process/process_state.h"

struct process {
	pid_t pid, parent;
};

static ssize_t list_processes(struct process **all)
{
	DIR *proc = opendir("/proc");
	const struct dirent *entry;
	ssize_t count = 0;

	if (!proc)
		return -errno;
	while (count >= 0 && (entry = readdir(proc))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct process *grown =
			pid > 0 ? reallocarray(*all, count + 1, sizeof(**all)) : NULL;

		if (grown) {
			*all = grown;
			grown[count++] = (struct process){ pid, process_parent(pid) };
		} else if (pid > 0) {
			count = -ENOMEM;
		}
	}
	closedir(proc);
	return count;
}

ssize_t hp_process_tree(pid_t pid, pid_t **pids)
{
	struct process *all = NULL;
	ssize_t nr_all = list_processes(&all), count = 0;

	*pids = nr_all < 0 ? NULL : calloc(nr_all + 1, sizeof(**pids));
	if (*pids)
		(*pids)[count++] = pid;
	for (ssize_t next = 0; next < count; next++)
		for (ssize_t i = 0; all && i < nr_all; i++)
			if (all[i].parent == (*pids)[next] && all[i].pid != pid)
				(*pids)[count++] = all[i].pid;
	free(all);
	return nr_all < 0 ? nr_all : count ? count : -ENOMEM;
}

size_t process_tree_threads(pid_t pid, struct thread **threads)
{
	pid_t *pids;
	ssize_t nr_pids = hp_process_tree(pid, &pids);
	size_t count = 0;

	*threads = NULL;
	for (ssize_t i = 0; i < nr_pids; i++) {
		const struct dirent *entry;
		char path[32];
		DIR *tasks;

		snprintf(path, sizeof(path), "/proc/%d/task", pids[i]);
		tasks = opendir(path);
		while (tasks && (entry = readdir(tasks)))
			if (entry->d_name[0] != '.')
				*cli_append(*threads, count) =
					(struct thread){ pids[i],
							 (pid_t)strtol(entry->d_name, NULL, 10) };
		if (tasks)
			closedir(tasks);
	}
	free(pids);
	return count;
}
