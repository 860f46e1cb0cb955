#include "hugepagectl/spawn/supervise.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/spawn/child.h"
#include "hugepagectl/spawn/holder.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/file.h"

#define NR_TIMERS (ITIMER_PROF + 1)

/* What exec would have kept for the command, but a child of ours does not start with. */
struct inheritance {
	struct launch launch;
	struct itimerval timers[NR_TIMERS]; /* alarm() is one of them */
	int is_subreaper;
};

int supervise_exec(const struct launch *launch, char *const *argv)
{
	if (launch_export(launch))
		return EXIT_ERROR;
	execvp(argv[0], argv);
	return child_complain(argv[0], -errno);
}

/*
 * Children that drop their privileges must be able to append, so the file is writable for all. Its
 * name is random, and others cannot list the directory.
 */
static bool create_log(char path[PATH_MAX])
{
	const char *tmp = getenv("TMPDIR");
	int fd;

	snprintf(path, PATH_MAX - 16, "%s/hugepagectl-XXXXXX", tmp && *tmp == '/' ? tmp : "/tmp");
	if (!mkdtemp(path) || chmod(path, 0711))
		return false;
	snprintf(strchr(path, '\0'), 16, "/log-XXXXXX");
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return false;
	fchmod(fd, 0622);
	close(fd);
	return true;
}

/* A process that is left of the job can create the file again, until the directory is gone. */
static void remove_log(const char *path)
{
	const char *directory = dirname(cli_keep(strdup(path)));

	unlink(path);
	while (rmdir(directory) && !unlink(path))
		continue;
}

/* The runtime cannot tell us when it fails to write there. */
static bool log_is_whole(const char *path)
{
	struct statvfs fs = { 0 };
	struct stat st = { 0 };
	int err = stat(path, &st) || statvfs(path, &fs) ? errno : 0;

	if (!err && fs.f_blocks && !(geteuid() ? fs.f_bavail : fs.f_bfree))
		err = ENOSPC;
	if (!err && !hp_file_may_grow_to(st.st_size + 1))
		err = EFBIG;
	if (err)
		cli_warn("our log %s may lack lines: %s; see TMPDIR and ulimit -f", path,
			 strerror(err));
	return !err;
}

static void finish_log(const char *path)
{
	const char *wanted = getenv("HUGEPAGE_LOG");
	FILE *to = !wanted ? NULL : strcmp(wanted, "stderr") == 0 ? stderr : fopen(wanted, "ae");
	FILE *from = fopen(path, "re");
	char buffer[PATH_MAX];
	size_t len;

	while (to && from && (len = fread(buffer, 1, sizeof(buffer), from)))
		fwrite(buffer, 1, len, to);
	if (from)
		fclose(from);
	if (to && to != stderr)
		fclose(to);
	remove_log(path);
}

static bool is_file(int fd, const char *path)
{
	struct stat opened, named;

	return path && !fstat(fd, &opened) && !stat(path, &named) &&
	       opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/*
 * A lock from fcntl() or lockf() survives exec but does not pass to a child, so we have to hold it
 * for the command. Unlike F_GETLK, F_OFD_GETLK reports the caller's own locks.
 */
static bool holds_record_lock(int fd)
{
	struct flock lock = { .l_type = F_WRLCK, .l_whence = SEEK_SET };

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK && lock.l_pid == getpid();
}

/*
 * We must not hold the command's descriptors: a pipe gives EOF, and a socket or an flock() is
 * released, only when the last copy is closed. Our own have FD_CLOEXEC, and those that came through
 * exec cannot have it. The user's log may be named through a descriptor, as /dev/stdout is.
 */
static void close_inherited(bool keeps_stdout)
{
	int *fds;
	size_t count = proc_list_numbers("/proc/self/fd", &fds);

	for (size_t i = 0; i < count; i++)
		if (fds[i] != STDERR_FILENO && !(fds[i] == STDOUT_FILENO && keeps_stdout) &&
		    fcntl(fds[i], F_GETFD) == 0 && !is_file(fds[i], getenv("HUGEPAGE_LOG")) &&
		    !holds_record_lock(fds[i]))
			close(fds[i]);
	free(fds);
}

static bool inherit(void *context)
{
	const struct inheritance *inheritance = context;

	/* SIGKILL cannot be passed on. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_CHILD_SUBREAPER, inheritance->is_subreaper || getppid() == 1);
	for (int which = 0; which < NR_TIMERS; which++)
		setitimer(which, &inheritance->timers[which], NULL);
	return !launch_export(&inheritance->launch);
}

/*
 * The terminal's keys reach the whole group, and so the command too. A hangup reaches only the
 * leader of the session. Other signals do not tell whether they were sent to the group.
 */
static void pass_on(pid_t command, siginfo_t *info)
{
	int number = info->si_signo;

	/* These are news of our children, a SIGPIPE from our own write, or the command's kill(0).
	 */
	if (info->si_code > 0 ? number == SIGCHLD :
				info->si_pid == getpid() || info->si_pid == command)
		return;
	if (info->si_code == SI_KERNEL && number != SIGHUP && getpgid(command) == getpgrp())
		return;
	/* The kernel lets us keep the value and the sender of a queued signal, but of no other. */
	if (info->si_code >= 0 || syscall(SYS_rt_sigqueueinfo, command, number, info))
		kill(command, number);
}

/*
 * A shell waits until we stop too. But whoever sends SIGSTOP to the command alone also continues it
 * alone, and we would stay stopped. So that counts only as the answer to a Ctrl-Z.
 */
static void stop_with(pid_t command, bool is_suspended)
{
	siginfo_t info = { 0 };

	waitid(P_PID, command, &info, WSTOPPED | WNOHANG | WNOWAIT);
	if (info.si_pid && (is_suspended || info.si_status != SIGSTOP) &&
	    !signal_is_pending(SIGCONT))
		signal_raise(info.si_status);
}

static void await(const struct supervision *supervision, struct child *child)
{
	bool is_suspended = false;
	siginfo_t info;
	sigset_t all;

	sigfillset(&all);
	while (child_reap(child) && !child->has_ended) {
		int number;

		stop_with(child->pid, is_suspended);
		number = signals_wait(&all, 1, &info);
		is_suspended = number == SIGTSTP || (is_suspended && number != SIGCONT);
		if (number)
			pass_on(child->pid, &info);
		else if (supervision->tick)
			supervision->tick(supervision);
	}
}

int supervise(struct supervision *supervision, const struct launch *launch, char *const *argv)
{
	struct inheritance inheritance = { .launch = *launch };
	struct child child = { argv, .prepare = inherit, .context = &inheritance };
	int err;

	if (!create_log(supervision->log))
		return cli_error("cannot create %s: %s; set TMPDIR", supervision->log,
				 strerror(errno));
	holder_clean_up_later(argv, remove_log, supervision->log);
	inheritance.launch.values[HP_VAR_LOG] = supervision->log;
	for (int which = 0; which < NR_TIMERS; which++)
		setitimer(which, &(struct itimerval){ 0 }, &inheritance.timers[which]);
	prctl(PR_GET_CHILD_SUBREAPER, &inheritance.is_subreaper);
	child.stdio[STDOUT_FILENO] = supervision->stdout_to_stderr ? STDERR_FILENO : 0;
	signals_block(NULL);
	err = child_fork(&child);
	if (err) {
		supervise_finish(supervision);
		return cli_error("cannot start a process: %s", strerror(-err));
	}
	close_inherited(supervision->stdout_to_stderr);
	err = child_start(&child);
	supervision->pid = child.pid;
	supervision->has_run = !err;
	await(supervision, &child);
	supervision->has_whole_log = log_is_whole(supervision->log);
	supervision->wait_status = err ? W_EXITCODE(child_complain(argv[0], err), 0) : child.status;
	return 0;
}

void supervise_finish(const struct supervision *supervision)
{
	sigset_t all;

	finish_log(supervision->log);
	/* What is pending was meant for the command. */
	sigfillset(&all);
	while (signals_wait(&all, 0, NULL))
		continue;
	signals_unblock();
}

int supervise_exit(const struct supervision *supervision)
{
	finish_log(supervision->log);
	return exit_code_like(supervision->wait_status);
}
