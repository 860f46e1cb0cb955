/* What /proc/PID says of a process that need not be our child. */
#ifndef HUGEPAGECTL_PROC_PROCESS_STATE_H
#define HUGEPAGECTL_PROC_PROCESS_STATE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum process_state {
	PROCESS_ALIVE,
	PROCESS_ENDED /* a zombie too */
};

/* A new PID namespace may still have the old /proc, where the same number is another process. */
bool proc_has_our_pids(void);

/* Reads a PID that the user has typed. A thread stands for its process. False after a message. */
bool process_parse_pid(const char *text, pid_t *pid);

struct thread {
	pid_t pid, tid;
};

/* The entries of the directory @path that are numbers. Returns how many; free *@numbers. */
size_t proc_list_numbers(const char *path, int **numbers);
#define process_list(pids) proc_list_numbers("/proc", pids)
/* Appends the threads of @pid to the *@count in *@threads. */
void process_add_threads(pid_t pid, struct thread **threads, size_t *count);

/* The main thread, or if that has ended, another one. Only a live thread shows the memory. */
pid_t process_live_thread(pid_t pid);

struct proc_path {
	char text[64];
};

/* The file @name in the /proc directory of that thread. */
struct proc_path process_path(pid_t pid, const char *name);
/* An O_PATH descriptor for @path as the process would resolve it, or a negative number. */
int process_find_path(pid_t pid, const char *path);

/* For pidfd_getfd(). Negative where the kernel or a filter denies it. */
int process_open_pidfd(pid_t pid);

/*
 * A descriptor for process_state_read(), or -1. It stays with the process, even when another one
 * gets the same PID later.
 */
int process_state_open(pid_t pid);

enum process_state process_state_read(int fd);
/* A process that /proc does not show counts as ended. */
bool process_has_ended(pid_t pid);

/*
 * The rest take @pid as /proc numbers it, and give zeros when the process is gone. A @tid of 0
 * stands for the whole process. This one reads the start of its file @name, and tells whether it
 * could.
 */
bool proc_read(pid_t pid, pid_t tid, const char *name, char *text, size_t size);
double process_cpu_seconds(pid_t pid);

struct thread_stat {
	char state; /* its letter in ps, such as R or S */
	pid_t parent;
	double user_seconds, kernel_seconds;
	double children_seconds; /* of those that it has waited for */
	bool has_ended;		 /* the whole process */
	int cpu;		 /* on which it last ran */
};

struct thread_stat thread_stat_read(pid_t pid, pid_t tid);
#define thread_state(pid, tid) (thread_stat_read(pid, tid).state)
#define process_parent(pid) (thread_stat_read(pid, 0).parent)
/*
 * Since it last ran; negative when this machine does not tell. NAN if it has moved to another CPU
 * and has not run there yet, since the kernel forgets that time at a move.
 */
double thread_seconds_asleep(struct thread thread);
/* How often it has begun to wait so far, or -1. Sets *@state as above. */
long thread_count_sleeps(struct thread thread, char *state);
/* Its name as ps shows it; empty when it is gone. */
void process_command(pid_t pid, char *command, int size);

/* The lines of /proc/PID/task/TID/status, without the long lists of groups and CPUs. */
struct proc_status {
	char text[16384]; /* empty when they cannot all be read */
};

void proc_status_read(pid_t pid, pid_t tid, struct proc_status *status);
/* From the value of the line @name on; empty without such a line. */
const char *proc_status_text(const struct proc_status *status, const char *name);
/* -1 without such a line. */
long proc_status_number(const struct proc_status *status, const char *name);

enum {
	CALL_NONE = -1, /* it waits, but for a page of memory */
	CALL_RUNNING = -2,
	CALL_UNKNOWN = -3
};

/* The system call in which a thread waits. */
struct thread_call {
	long number; /* or one of the above */
	uint64_t args[6], sp, pc;
};

void thread_call_read(pid_t pid, pid_t tid, struct thread_call *call);

#endif
