#include "hugepagectl/bench/common/guard.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"

#define GRACE_SECONDS 2

/* These end the front, but only after the guard has finished. An ignored one stays ignored. */
static sigset_t ending_signals(void)
{
	sigset_t signals = SIGNALS(GUARD_ORDER_TO_END);
	struct sigaction action;

	for (const int *each = (const int[]){ SIGHUP, SIGINT, SIGQUIT, SIGTERM, 0 }; *each; each++)
		if (!sigaction(*each, NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&signals, *each);
	return signals;
}

bool guard_must_end(void)
{
	sigset_t ending = ending_signals(), pending;

	sigpending(&pending);
	sigandset(&pending, &pending, &ending);
	return !sigisemptyset(&pending);
}

int guard_await(struct child *child, bool for_all, sigset_t signals)
{
	sigaddset(&signals, SIGCHLD);
	while (child_reap(child) && !(child->has_ended && (!for_all || child->status))) {
		int number = sigwaitinfo(&signals, NULL);

		if (number > 0 && number != SIGCHLD)
			return number;
	}
	return 0;
}

pid_t guard_fork_tied(int signal)
{
	pid_t parent = getpid(), pid = fork();

	if (pid < 0)
		cli_warn("cannot start a process: %s", strerror(errno));
	if (pid == 0 && (prctl(PR_SET_PDEATHSIG, signal) || getppid() != parent))
		_exit(EXIT_ERROR);
	return pid;
}

/* Like fork(). The parent waits, sends @order when it is told to end, and gets a wait status. */
static pid_t fork_and_await(int order, bool is_front, int *status)
{
	struct child child = { .pid = guard_fork_tied(order) };
	sigset_t signals = ending_signals();
	int number;

	if (child.pid <= 0)
		return child.pid;
	sigaddset(&signals, SIGCHLD);
	if (is_front)
		sigprocmask(SIG_SETMASK, &signals, NULL);
	else
		setsid();
	number = guard_await(&child, false, signals);
	if (number) {
		kill(child.pid, order);
		child_wait(&child);
	}
	*status = number ? W_EXITCODE(0, number) : child.status;
	return child.pid;
}

int guard_leave_front(void)
{
	int status = 0;
	pid_t child;

	signals_block(NULL);
	fflush(NULL);
	child = fork_and_await(GUARD_ORDER_TO_END, true, &status);
	if (child > 0)
		_exit(exit_code_like(status));
	return child ? EXIT_ERROR : 0;
}

/* The worker is killed first, or it would report the command's end as a failure. */
int guard_start(void)
{
	int status = W_EXITCODE(EXIT_ERROR, 0);

	if (guard_leave_front())
		return EXIT_ERROR;
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (fork_and_await(SIGKILL, false, &status) == 0) {
		signals_unblock();
		return 0;
	}
	if (WIFSIGNALED(status))
		process_tree_end(getpid(), GRACE_SECONDS);
	child_reap(&(struct child){ 0 });
	_exit(exit_code_like(status));
}
