#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As proc(5) numbers them. */
#define FIELD_NAME 2
#define FIELD_STATE 3
#define FIELD_PARENT 4
#define FIELD_USER_TICKS 14
#define FIELD_SYSTEM_TICKS 15
#define FIELD_CHILDREN_USER_TICKS 16
#define FIELD_CHILDREN_SYSTEM_TICKS 17
#define FIELD_NR_THREADS 20

#define TEXT_SIZE 1024

bool proc_has_our_pids(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

static int open_stat(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

int process_state_open(pid_t pid)
{
	if (pid == getpid())
		return open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
	return proc_has_our_pids() ? open_stat(pid) : -1;
}

/* The name may hold spaces and parentheses, so the count starts at its end. */
static const char *field(const char *text, int number)
{
	const char *at = strrchr(text, ')');

	for (int i = FIELD_NAME; at && i < number; i++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : "";
}

static long number_in(const char *text, int number)
{
	return strtol(field(text, number), NULL, 10);
}

/* Closes @fd. The text is empty when the process is gone. */
static void read_text(int fd, char *text, size_t size)
{
	ssize_t len = fd < 0 ? 0 : read(fd, text, size - 1);

	text[len > 0 ? len : 0] = '\0';
	if (fd >= 0)
		close(fd);
}

static int open_of_thread(pid_t pid, pid_t tid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static void read_of_thread(pid_t pid, pid_t tid, const char *name, char *text, size_t size)
{
	read_text(open_of_thread(pid, tid, name), text, size);
}

pid_t process_parent(pid_t pid)
{
	char text[TEXT_SIZE];

	read_text(open_stat(pid), text, sizeof(text));
	return (pid_t)number_in(text, FIELD_PARENT);
}

double process_cpu_seconds(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
		return 0;
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

double process_children_seconds(pid_t pid)
{
	char text[TEXT_SIZE];
	long ticks;

	read_text(open_stat(pid), text, sizeof(text));
	ticks = number_in(text, FIELD_CHILDREN_USER_TICKS) +
		number_in(text, FIELD_CHILDREN_SYSTEM_TICKS);
	return (double)ticks / (double)sysconf(_SC_CLK_TCK);
}

struct thread_stat thread_stat_read(pid_t pid, pid_t tid)
{
	double tick = 1 / (double)sysconf(_SC_CLK_TCK);
	char text[TEXT_SIZE];

	read_of_thread(pid, tid, "stat", text, sizeof(text));
	return (struct thread_stat){ *field(text, FIELD_STATE),
				     (double)number_in(text, FIELD_USER_TICKS) * tick,
				     (double)number_in(text, FIELD_SYSTEM_TICKS) * tick };
}

enum process_state process_state_read(int fd)
{
	char text[TEXT_SIZE] = "";
	long nr_threads;
	char state;

	if (pread(fd, text, sizeof(text) - 1, 0) < 0)
		return errno == ESRCH ? PROCESS_ENDED : PROCESS_UNKNOWN;
	state = *field(text, FIELD_STATE);
	nr_threads = number_in(text, FIELD_NR_THREADS);
	/* The state is that of the main thread, which may end before the others do. */
	if (state == 'Z' || state == 'X')
		return nr_threads <= 1 ? PROCESS_ENDED : PROCESS_UNKNOWN;
	return state == 'T' || state == 't' ? PROCESS_STOPPED : PROCESS_RUNNING;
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

char thread_state(pid_t pid, pid_t tid)
{
	return thread_stat_read(pid, tid).state;
}

bool thread_may_have_children(pid_t pid, pid_t tid)
{
	int fd = open_of_thread(pid, tid, "children");
	char first[2];

	read_text(fd, first, sizeof(first));
	return fd < 0 || *first;
}

bool process_has_ended(pid_t pid)
{
	int fd = process_state_open(pid);
	bool has_ended = fd < 0 || process_state_read(fd) == PROCESS_ENDED;

	hp_sys_close(fd);
	return has_ended;
}

pid_t process_live_thread(pid_t pid)
{
	struct thread *threads = NULL;
	pid_t live = pid;
	size_t count = 0;

	if (thread_state(pid, pid) == 'Z')
		process_add_threads(pid, &threads, &count);
	for (size_t i = 0; i < count && live == pid; i++)
		if (!strchr("ZX", thread_state(pid, threads[i].tid)))
			live = threads[i].tid;
	free(threads);
	return live;
}

struct proc_path process_path(pid_t pid, const char *name)
{
	struct proc_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", process_live_thread(pid), name);
	return path;
}

/* From Linux 6.9, O_EXCL names a thread other than the main one. */
int process_open_pidfd(pid_t pid)
{
	pid_t live = process_live_thread(pid);

	return (int)hp_sys(pidfd_open, live, live == pid ? 0 : O_EXCL);
}

bool process_parse_pid(const char *text, pid_t *pid)
{
	struct proc_status status;
	long number;

	if (!cli_parse_number("PID", text, 1, INT_MAX, &number))
		return false;
	if (!proc_has_our_pids()) {
		cli_warn("/proc is missing, or is of another PID namespace; mount it");
		return false;
	}
	proc_status_read((pid_t)number, (pid_t)number, &status);
	*pid = (pid_t)proc_status_number(&status, "Tgid");
	if (*pid < 0)
		cli_warn("there is no process %ld", number);
	return *pid >= 0;
}

void process_command(pid_t pid, char *command, int size)
{
	read_of_thread(pid, pid, "comm", command, size);
	*strchrnul(command, '\n') = '\0';
}

static bool add_line(char *line, void *text)
{
	hp_strbuf_add(text, line);
	hp_strbuf_char(text, '\n');
	return true;
}

void proc_status_read(pid_t pid, pid_t tid, struct proc_status *status)
{
	struct hp_strbuf text = HP_STRBUF(status->text);
	int fd = open_of_thread(pid, tid, "status");
	char room[TEXT_SIZE];

	if (hp_proc_lines_in(fd, room, sizeof(room), add_line, &text) || text.len + 1 == text.size)
		text.len = 0;
	status->text[text.len] = '\0';
	hp_sys_close(fd);
}

/* The kernel escapes a newline in the process's name, so no name can look like a line. */
const char *proc_status_text(const struct proc_status *status, const char *name)
{
	char start[48];
	const char *line;

	snprintf(start, sizeof(start), "\n%s:", name);
	line = strstr(status->text, start);
	if (!line)
		return "";
	line += strlen(start);
	return line + strspn(line, " \t");
}

long proc_status_number(const struct proc_status *status, const char *name)
{
	const char *value = proc_status_text(status, name);

	return *value ? strtol(value, NULL, 10) : -1;
}

void thread_call_read(pid_t pid, pid_t tid, struct thread_call *call)
{
	char text[256], *rest;

	read_of_thread(pid, tid, "syscall", text, sizeof(text));
	call->number = strtol(text, &rest, 10);
	if (rest == text)
		call->number = hp_string_starts(text, "running") ? CALL_RUNNING : CALL_UNKNOWN;
	for (size_t i = 0; i < 6; i++)
		call->args[i] = strtoull(rest, &rest, 16);
	call->sp = strtoull(rest, &rest, 16);
	call->pc = strtoull(rest, &rest, 16);
}
