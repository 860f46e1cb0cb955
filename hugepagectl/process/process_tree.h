/* A process's descendants. */
#ifndef HUGEPAGECTL_PROCESS_PROCESS_TREE_H
#define HUGEPAGECTL_PROCESS_PROCESS_TREE_H

#include <sys/types.h>

/* @pid and its descendants, parents first. Their number or a negative errno; free *@pids. */
ssize_t hp_process_tree(pid_t pid, pid_t **pids);

struct thread {
	pid_t pid, tid;
};

/* All threads of those processes, in the same order. Returns their number; free *@threads. */
size_t process_tree_threads(pid_t pid, struct thread **threads);

#endif
