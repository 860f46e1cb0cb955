#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#include <dirent.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <string.h>

/* As proc(5) numbers them. */
#define FIELD_PARENT 4
#define FIELD_USER_TICKS 14
#define FIELD_SYSTEM_TICKS 15
#define FIELD_CHILDREN_USER_TICKS 16
#define FIELD_CHILDREN_SYSTEM_TICKS 17
#define FIELD_NR_THREADS 20
#define FIELD_CPU 39

#define IN_ROOT 0x10 /* RESOLVE_IN_ROOT */
#define TEXT_SIZE 1024

bool proc_has_our_pids(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

/* A @tid of 0 stands for the whole process. */
static int open_file(pid_t pid, pid_t tid, const char *name)
{
	char path[64];

	if (!tid)
		return hp_proc_open(pid, name, O_RDONLY);
	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

bool proc_read(pid_t pid, pid_t tid, const char *name, char *text, size_t size)
{
	int fd = open_file(pid, tid, name);
	ssize_t len = fd < 0 ? -1 : read(fd, text, size - 1);

	text[len > 0 ? len : 0] = '\0';
	hp_sys_close(fd);
	return len >= 0;
}

/* The name may hold spaces and parentheses, so the count starts at its end. */
static struct thread_stat parse_stat(const char *text)
{
	double tick = 1 / (double)sysconf(_SC_CLK_TCK), fields[FIELD_CPU + 1] = { 0 };
	char *at = strrchr(text, ')'), state;

	if (!at || strlen(at) < 3)
		return (struct thread_stat){ 0 };
	state = at[2];
	at += 3;
	for (int i = FIELD_PARENT; i <= FIELD_CPU; i++)
		fields[i] = (double)strtol(at, &at, 10);
	return (struct thread_stat){
		state, (pid_t)fields[FIELD_PARENT], fields[FIELD_USER_TICKS] * tick,
		fields[FIELD_SYSTEM_TICKS] * tick,
		(fields[FIELD_CHILDREN_USER_TICKS] + fields[FIELD_CHILDREN_SYSTEM_TICKS]) * tick,
		/* The state is that of the main thread, which may end before the others do. */
		(state == 'Z' || state == 'X') && fields[FIELD_NR_THREADS] <= 1,
		(int)fields[FIELD_CPU]
	};
}

struct thread_stat thread_stat_read(pid_t pid, pid_t tid)
{
	char text[TEXT_SIZE];

	proc_read(pid, tid, "stat", text, sizeof(text));
	return parse_stat(text);
}

int process_state_open(pid_t pid)
{
	return proc_has_our_pids() ? open_file(pid, 0, "stat") : -1;
}

enum process_state process_state_read(int fd)
{
	char text[TEXT_SIZE] = "";

	if (pread(fd, text, sizeof(text) - 1, 0) < 0)
		return errno == ESRCH ? PROCESS_ENDED : PROCESS_ALIVE;
	return parse_stat(text).has_ended ? PROCESS_ENDED : PROCESS_ALIVE;
}

bool process_has_ended(pid_t pid)
{
	struct thread_stat stat = thread_stat_read(pid, 0);

	return !stat.state || stat.has_ended;
}

double process_cpu_seconds(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
		return 0;
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* In milliseconds, on the scheduler's clock of that CPU. 0 if the kernel does not show it. */
static double last_run(pid_t pid, pid_t tid)
{
	char text[TEXT_SIZE], *line;

	proc_read(pid, tid, "sched", text, sizeof(text));
	line = strstr(text, "\nse.exec_start ");
	line = line ? strchr(line, ':') : NULL;
	return line ? strtod(line + 1, NULL) : 0;
}

/*
 * Each CPU's clock leaves out its own interrupts and stolen time, so we read ours on the same CPU.
 * Asking for our CPU time brings that up to date.
 */
double thread_seconds_asleep(struct thread thread)
{
	double then = last_run(thread.pid, thread.tid), now = 0;
	cpu_set_t ours, theirs;

	CPU_ZERO(&theirs);
	CPU_SET(thread_stat_read(thread.pid, thread.tid).cpu, &theirs);
	if (!sched_getaffinity(0, sizeof(ours), &ours) &&
	    !sched_setaffinity(0, sizeof(theirs), &theirs)) {
		hp_sys_now_us(CLOCK_THREAD_CPUTIME_ID);
		now = last_run(getpid(), (pid_t)hp_sys(gettid, 0));
		sched_setaffinity(0, sizeof(ours), &ours);
	}
	if (now <= 0)
		return -1;
	return then > 0 ? (now - then) / 1000 : NAN;
}

long thread_count_sleeps(struct thread thread, char *state)
{
	struct proc_status status;

	proc_status_read(thread.pid, thread.tid, &status);
	*state = *proc_status_text(&status, "State");
	return proc_status_number(&status, "voluntary_ctxt_switches");
}

size_t proc_list_numbers(const char *path, int **numbers)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;
	size_t count = 0;

	*numbers = NULL;
	while (directory && (entry = readdir(directory)))
		if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
			*cli_append(*numbers, count) = (pid_t)strtol(entry->d_name, NULL, 10);
	if (directory)
		closedir(directory);
	return count;
}

void process_add_threads(pid_t pid, struct thread **threads, size_t *count)
{
	char path[32];
	size_t nr_tids;
	pid_t *tids;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	nr_tids = proc_list_numbers(path, &tids);
	for (size_t i = 0; i < nr_tids; i++)
		*cli_append(*threads, *count) = (struct thread){ pid, tids[i] };
	free(tids);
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

/* Without openat2(), an absolute link leads out of its root. Callers check what they get. */
int process_find_path(pid_t pid, const char *path)
{
	int root = hp_sys_open(AT_FDCWD, process_path(pid, "root").text, O_PATH | O_DIRECTORY);
	const uint64_t how[] = { O_PATH | O_CLOEXEC, 0, IN_ROOT };
	int fd = (int)hp_sys(openat2, root, path, how, sizeof(how));

	if (fd == -ENOSYS || fd == -EPERM)
		fd = hp_sys_open(root, path + (*path == '/'), O_PATH);
	hp_sys_close(root);
	return fd;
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
	proc_read(pid, pid, "comm", command, size);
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
	int fd = open_file(pid, tid, "status");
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

	proc_read(pid, tid, "syscall", text, sizeof(text));
	call->number = strtol(text, &rest, 10);
	if (rest == text)
		call->number = hp_string_starts(text, "running") ? CALL_RUNNING : CALL_UNKNOWN;
	for (size_t i = 0; i < 6; i++)
		call->args[i] = strtoull(rest, &rest, 16);
	call->sp = strtoull(rest, &rest, 16);
	call->pc = strtoull(rest, &rest, 16);
}
