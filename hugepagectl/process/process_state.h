/* What /proc/PID/stat says of a process that need not be our child. */
#ifndef HUGEPAGECTL_PROCESS_PROCESS_STATE_H
#define HUGEPAGECTL_PROCESS_PROCESS_STATE_H

#include <stdbool.h>
#include <sys/types.h>

enum process_state {
	PROCESS_UNKNOWN,
	PROCESS_RUNNING,
	PROCESS_STOPPED,
	PROCESS_ENDED /* a zombie too */
};

/* A new PID namespace may still have the old /proc, where the same number is another process. */
bool proc_has_our_pids(void);

/*
 * A descriptor for process_state_read(), or -1. It stays with the process, even when another one
 * gets the same PID later.
 */
int process_state_open(pid_t pid);

enum process_state process_state_read(int fd);

/* These take @pid as /proc numbers it, and give 0 when the process is gone. */
pid_t process_parent(pid_t pid);
/* The CPU time of the children that it has waited for. */
double process_children_seconds(pid_t pid);
/* Whether the thread runs or could run just now, and has used at least one clock tick. */
bool thread_is_at_work(pid_t pid, pid_t tid);

#endif
