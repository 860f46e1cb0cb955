/* What /proc/PID says of a process that need not be our child. */
#ifndef HUGEPAGECTL_PROCESS_PROCESS_STATE_H
#define HUGEPAGECTL_PROCESS_PROCESS_STATE_H

#include <stdbool.h>
#include <stdint.h>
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
/* A zombie has ended too. */
bool process_has_ended(pid_t pid);
/* Its name as ps shows it; empty when it is gone. */
void process_command(pid_t pid, char *command, int size);

/* The lines of /proc/PID/task/TID/status. */
struct proc_status {
	char text[16384]; /* empty when the thread is gone */
};

void proc_status_read(pid_t pid, pid_t tid, struct proc_status *status);
/* From the value of the line @name on; empty without such a line. */
const char *proc_status_text(const struct proc_status *status, const char *name);
/* -1 without such a line. */
long proc_status_number(const struct proc_status *status, const char *name);

/* The system call in which a thread waits. */
struct thread_call {
	long number; /* negative when there is none, or we may not know it */
	uint64_t args[6], sp, pc;
};

void thread_call_read(pid_t pid, pid_t tid, struct thread_call *call);

#endif
