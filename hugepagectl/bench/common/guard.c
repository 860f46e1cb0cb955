#include "hugepagectl/bench/common/guard.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/proc/descendants.h"
#include "hugepagectl/spawn/relay.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/span.h"

#define GRACE_SECONDS 2

/* These end the front, but only after the guard has finished. An ignored one stays ignored. */
static void add_ending_signals(sigset_t *signals)
{
	static const int ending[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	struct sigaction action;

	for (size_t i = 0; i < HP_ARRAY_SIZE(ending); i++)
		if (!sigaction(ending[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(signals, ending[i]);
}

static _Noreturn void end_with(int status)
{
	if (!WIFSIGNALED(status))
		_exit(WEXITSTATUS(status));
	/* A core file of this process would only overwrite a useful one. */
	prctl(PR_SET_DUMPABLE, 0);
	relay_raise(WTERMSIG(status));
	_exit(128 + WTERMSIG(status));
}

/*
 * Waits for @child, and reaps all other children. Returns 0 when it has ended, or else the first
 * of @signals to come. They are blocked, and include SIGCHLD.
 */
static int await(pid_t child, const sigset_t *signals, int *status)
{
	for (;;) {
		int signal = sigwaitinfo(signals, NULL);
		pid_t pid;

		if (signal > 0 && signal != SIGCHLD)
			return signal;
		while ((pid = waitpid(-1, status, WNOHANG)) > 0)
			if (pid == child)
				return 0;
	}
}

static _Noreturn void be_front(pid_t guard, const sigset_t *signals)
{
	int status = 0, signal = await(guard, signals, &status);

	if (signal) {
		kill(guard, GUARD_ORDER_TO_END);
		TEMP_FAILURE_RETRY(waitpid(guard, NULL, 0));
		status = W_EXITCODE(0, signal);
	}
	end_with(status);
}

static _Noreturn void be_guard(pid_t worker, const sigset_t *signals)
{
	int status = 0, signal;

	setsid();
	signal = await(worker, signals, &status);
	if (signal) {
		/* The worker first, or it would report the command's end as a failure. */
		kill(worker, SIGKILL);
		status = W_EXITCODE(0, signal);
	}
	if (WIFSIGNALED(status))
		descendants_end(getpid(), GRACE_SECONDS);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	end_with(status);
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

int guard_leave_front(sigset_t *old_mask)
{
	sigset_t signals, all;
	pid_t child;

	/* An ignored SIGCHLD is inherited, and would discard the exit statuses. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	add_ending_signals(&signals);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, old_mask);
	fflush(NULL);
	child = guard_fork_tied(GUARD_ORDER_TO_END);
	if (child == 0)
		return 0;
	sigorset(&all, old_mask, &signals);
	sigprocmask(SIG_SETMASK, child > 0 ? &all : old_mask, NULL);
	if (child > 0)
		be_front(child, &signals);
	return EXIT_ERROR;
}

void guard_orders(sigset_t *signals)
{
	sigemptyset(signals);
	sigaddset(signals, GUARD_ORDER_TO_END);
	add_ending_signals(signals);
}

int guard_start(void)
{
	sigset_t signals, old_mask;
	pid_t worker;

	if (guard_leave_front(&old_mask))
		return EXIT_ERROR;
	guard_orders(&signals);
	sigaddset(&signals, SIGCHLD);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	worker = guard_fork_tied(SIGKILL);
	if (worker < 0)
		_exit(EXIT_ERROR);
	if (worker > 0)
		be_guard(worker, &signals);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	return 0;
}
