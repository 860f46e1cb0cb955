/* A process's descendants. */
#ifndef HUGEPAGECTL_PROC_PROCESS_TREE_H
#define HUGEPAGECTL_PROC_PROCESS_TREE_H

#include <sys/types.h>

#include "hugepagectl/proc/process_state.h"

/* All processes that /proc shows. Returns their number; free *@pids. */
size_t process_list(pid_t **pids);
/* @pid and its descendants, parents first. Returns their number; free *@pids. */
size_t hp_process_tree(pid_t pid, pid_t **pids);

/* All threads of those processes, in the same order. Returns their number; free *@threads. */
size_t process_tree_threads(pid_t pid, struct thread **threads);

#endif
