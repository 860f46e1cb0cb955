#include "hugepagectl/spawn/child.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* From before the first signals_block(). */
static struct {
	bool is_saved;
	sigset_t mask;
	sighandler_t child_action;
} original;

static _Noreturn void become_command(const struct child *child, int channel)
{
	bool is_prepared = !child->prepare || child->prepare(child->context);
	int null = open("/dev/null", O_RDWR | O_CLOEXEC), err;

	if (TEMP_FAILURE_RETRY(read(channel, &(char){ 0 }, 1)) != 1)
		_exit(EXIT_ERROR);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (child->stdio[fd])
			dup2(child->stdio[fd] == CHILD_NULL ? null : child->stdio[fd], fd);
	if (original.is_saved)
		signal(SIGCHLD, original.child_action);
	signals_unblock();
	if (is_prepared)
		execvpe(child->argv[0], child->argv, child->envp ? child->envp : environ);
	err = is_prepared ? -errno : -ECANCELED;
	send(channel, &err, sizeof(err), MSG_NOSIGNAL);
	_exit(EXIT_ERROR);
}

void descriptors_fill_standard(void)
{
	/*
	 * open() takes the lowest free number. stdout is opened read-only, so that writes to a
	 * closed stdout still fail.
	 */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", (fd == STDERR_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

int child_fork(struct child *child)
{
	int ends[2], err;

	descriptors_fill_standard();
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	child->pid = fork();
	err = child->pid < 0 ? -errno : 0;
	if (child->pid <= 0)
		close(ends[0]);
	if (child->pid == 0)
		become_command(child, ends[1]);
	close(ends[1]);
	child->channel = ends[0];
	return err;
}

void child_release(const struct child *child)
{
	send(child->channel, "", 1, MSG_NOSIGNAL);
}

int child_start(struct child *child)
{
	int err = child->pid ? 0 : child_fork(child);

	if (err)
		return err;
	child_release(child);
	TEMP_FAILURE_RETRY(read(child->channel, &err, sizeof(err)));
	close(child->channel);
	if (err)
		child_wait(child);
	return err;
}

int child_complain(const char *name, int err)
{
	if (err == -ECANCELED)
		return EXIT_ERROR;
	/* The exit code must get through even if nobody reads the message. */
	signal(SIGPIPE, SIG_IGN);
	cli_warn("cannot run %s: %s", name, strerror(-err));
	return err == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int child_tell_of_failure(const char *name, int status, const char *more)
{
	if (WIFSIGNALED(status))
		return cli_error("%s was killed (%s)%s", name, strsignal(WTERMSIG(status)), more);
	return cli_error("%s exited with %d%s", name, WEXITSTATUS(status), more);
}

void child_wait(struct child *child)
{
	TEMP_FAILURE_RETRY(waitpid(child->pid, &child->status, 0));
	child->has_ended = true;
}

bool child_reap(struct child *child)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		child->has_ended |= pid == child->pid;
		child->status = pid == child->pid ? status : child->status;
	}
	return pid == 0;
}

void signals_block(const sigset_t *signals)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, signals ? signals : &all, original.is_saved ? NULL : &original.mask);
	if (!original.is_saved)
		original.child_action = signal(SIGCHLD, SIG_DFL);
	original.is_saved = true;
}

void signals_unblock(void)
{
	if (original.is_saved)
		sigprocmask(SIG_SETMASK, &original.mask, NULL);
}

int signals_wait(const sigset_t *signals, double seconds, siginfo_t *info)
{
	long ns = seconds > 0 ? (long)(seconds * 1e9) : 0;
	int number =
		sigtimedwait(signals, info, &(struct timespec){ ns / 1000000000, ns % 1000000000 });

	return number > 0 ? number : 0;
}

sigset_t signals_of(const int *numbers)
{
	sigset_t signals;

	sigemptyset(&signals);
	while (*numbers)
		sigaddset(&signals, *numbers++);
	return signals;
}

bool signal_is_pending(int number)
{
	sigset_t pending;

	return !sigpending(&pending) && sigismember(&pending, number) == 1;
}

void signal_raise(int number)
{
	sighandler_t old_action = signal(number, SIG_DFL);
	sigset_t one = SIGNALS(number), old_mask;

	raise(number);
	sigprocmask(SIG_UNBLOCK, &one, &old_mask);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	if (old_action != SIG_ERR)
		signal(number, old_action);
}

int exit_code_like(int status)
{
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	/* Our core file would overwrite the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal_raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
