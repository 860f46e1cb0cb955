/* Reads every process's parent, since not all kernels have the "children" files. */
#include "hugepagectl/proc/process_tree.h"

#include <dirent.h>
#include <stdlib.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"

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

struct child {
	pid_t pid;
	size_t sibling; /* the index of the next one; 0 at the end */
};

size_t hp_process_tree(pid_t pid, pid_t **pids)
{
	struct map first_child = { 0 };
	pid_t *all;
	size_t nr_all = process_list(&all), count = 0;
	struct child *children = cli_must(calloc(nr_all + 1, sizeof(*children)));

	for (size_t i = nr_all; i; i--) {
		size_t *first = map_at(&first_child, "%d", process_parent(all[i - 1]));

		children[i] = (struct child){ all[i - 1], *first };
		*first = i;
	}
	*pids = cli_must(calloc(nr_all + 1, sizeof(**pids)));
	(*pids)[count++] = pid;
	for (size_t next = 0; next < count; next++)
		for (size_t i = *map_at(&first_child, "%d", (*pids)[next]); i;
		     i = children[i].sibling)
			if (children[i].pid != pid)
				(*pids)[count++] = children[i].pid;
	map_free(&first_child);
	free(children);
	free(all);
	return count;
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
