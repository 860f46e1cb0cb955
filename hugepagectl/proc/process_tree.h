/* A process's descendants. */
#ifndef HUGEPAGECTL_PROC_PROCESS_TREE_H
#define HUGEPAGECTL_PROC_PROCESS_TREE_H

#include "hugepagectl/proc/process_state.h"

/* @pid and its descendants, parents first. Returns their number; free *@pids. */
size_t hp_process_tree(pid_t pid, pid_t **pids);

/* All threads of those processes, in the same order. Returns their number; free *@threads. */
size_t process_tree_threads(pid_t pid, struct thread **threads);

/* Whether a thread of @pid sleeps in a call like wait(), while @pid has only one descendant. */
bool process_tree_awaits_last(pid_t pid);

/*
 * Ends the descendants of @root, stopped ones too: with SIGTERM, and with SIGKILL after
 * @grace_seconds. It must be a subreaper, or the children of a process that has ended are lost.
 */
void process_tree_end(pid_t root, double grace_seconds);

#endif
