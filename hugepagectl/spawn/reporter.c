#include "hugepagectl/spawn/reporter.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/spawn/descriptors.h"
#include "hugepagectl/spawn/supervise.h"
#include "hugepagectl/spawn/temp_log.h"
#include "hugepagectl/util/cli.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

#define DEV_NULL makedev(1, 3)
/* The kernel gives the host's PID namespace this fixed inode number. */
#define HOST_PID_NAMESPACE 0xeffffffcU
/* How often to look at the command without a pidfd. */
#define POLL_MS 50

/* The reader of a pipe or a socket waits for EOF. Nothing makes the reader of a file wait. */
static bool stderr_can_be_late(void)
{
	struct stat st;

	return fstat(STDERR_FILENO, &st) || S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode) ||
	       (S_ISCHR(st.st_mode) && st.st_rdev == DEV_NULL);
}

/*
 * A container's PID 1, such as an entry script or `docker run --init`, usually ends as soon as its
 * child does. The kernel then kills every process in the namespace.
 */
static bool is_child_of_container_init(void)
{
	struct stat st;

	return getppid() == 1 && !stat("/proc/self/ns/pid", &st) && st.st_ino != HOST_PID_NAMESPACE;
}

bool reporter_is_safe(void)
{
	return stderr_can_be_late() && !temp_log_user_file() && !supervise_adopts_orphans() &&
	       !is_child_of_container_init();
}

/* @pidfd is -1 before Linux 5.3, and in sandboxes that refuse the call. */
static void await_end(int pidfd, int state_fd)
{
	struct pollfd ended = { .fd = pidfd, .events = POLLIN };

	if (pidfd >= 0 && poll(&ended, 1, -1) > 0)
		return;
	while (process_state_read(state_fd) != PROCESS_ENDED)
		poll(NULL, 0, POLL_MS);
}

/*
 * Runs in a short-lived child, and returns its exit code. The reporter is forked from here, so it
 * becomes an orphan and not a child of the command. Signals stay blocked for all its life: it must
 * survive a SIGTERM to the whole job, and a SIGPIPE from stderr.
 */
static int detach(pid_t command, int state_fd, const char *log, const struct launch *launch,
		  report_fn *print)
{
	int pidfd = (int)syscall(SYS_pidfd_open, command, 0);
	pid_t pid;

	/* While the command is still our parent, its PID cannot have gone to another process. */
	if (getppid() != command)
		pidfd = -1;
	if (setsid() < 0 || chdir("/"))
		return EXIT_ERROR;
	descriptors_close_inherited(false, NULL);
	pid = fork();
	if (pid)
		return pid < 0 ? EXIT_ERROR : EXIT_FINE;
	await_end(pidfd, state_fd);
	print(log, launch);
	temp_log_finish(log);
	return EXIT_FINE;
}

static bool fork_reporter(int state_fd, const char *log, const struct launch *launch,
			  report_fn *print)
{
	sighandler_t old_action = signal(SIGCHLD, SIG_DFL);
	pid_t command = getpid(), pid = fork();
	int status = -1;

	if (pid == 0)
		_exit(detach(command, state_fd, log, launch, print));
	if (pid > 0)
		waitpid(pid, &status, 0);
	/* This also discards the pending SIGCHLD, which the command must not get. */
	signal(SIGCHLD, old_action);
	return status == 0;
}

bool reporter_start(const char *log, const struct launch *launch, report_fn *print)
{
	sigset_t all, old_mask;
	bool has_started;
	int state_fd;

	descriptors_fill_standard();
	state_fd = process_state_open(getpid());
	if (state_fd < 0)
		return false;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old_mask);
	has_started = fork_reporter(state_fd, log, launch, print);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	close(state_fd);
	return has_started;
}
