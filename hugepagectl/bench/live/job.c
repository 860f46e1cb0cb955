#include "hugepagectl/bench/live/job.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/bench/common/guard.h"
#include "hugepagectl/proc/descendants.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/spawn/descriptors.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

/* Between SIGTERM and SIGKILL, for the job to save its work. */
#define GRACE_SECONDS 10
#define POLL_SECONDS 0.02

static _Noreturn void be_job(const struct job *job)
{
	dup2(job->lines.theirs[0], STDOUT_FILENO);
	dup2(job->lines.theirs[1], STDERR_FILENO);
	sigprocmask(SIG_SETMASK, &job->old_mask, NULL);
	execvp(job->argv[0], job->argv);
	cli_warn("cannot run %s: %s", job->argv[0], strerror(errno));
	_exit(127);
}

static bool is_pending(int signal)
{
	sigset_t pending;

	return !sigpending(&pending) && sigismember(&pending, signal);
}

/* Reaps the children that have ended. False when none is left, or when @first has failed. */
static bool goes_on(pid_t first, int *failure)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == first)
			*failure = status;
	return pid == 0 && !*failure;
}

static void tell_of_failure(const char *name, int status)
{
	if (WIFSIGNALED(status))
		cli_warn("%s was killed (%s)", name, strsignal(WTERMSIG(status)));
	else
		cli_warn("%s exited with %d", name, WEXITSTATUS(status));
}

/* After Ctrl-C the job has had a signal already, and a second one could cut a checkpoint short. */
static _Noreturn void be_starter(const struct job *job)
{
	double deadline;
	int failure = 0;
	sigset_t signals;
	pid_t first;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	first = fork();
	if (first < 0)
		_exit(cli_error("cannot start a process: %s", strerror(errno)));
	if (first == 0)
		be_job(job);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, GUARD_ORDER_TO_END);
	while (goes_on(first, &failure) && sigwaitinfo(&signals, NULL) != GUARD_ORDER_TO_END)
		continue;
	deadline = hp_now_seconds() + GRACE_SECONDS;
	while (is_pending(SIGINT) && goes_on(0, &(int){ 0 }) && hp_now_seconds() < deadline)
		usleep(POLL_SECONDS * 1e6);
	descendants_end(getpid(), GRACE_SECONDS);
	goes_on(0, &(int){ 0 });
	if (failure && !is_pending(SIGINT))
		tell_of_failure(job->argv[0], failure);
	_exit(failure && !is_pending(SIGINT) ? EXIT_ERROR : 0);
}

int job_begin(struct job *job)
{
	descriptors_fill_standard();
	if (guard_leave_front(&job->old_mask) || (job->argv && lines_open(&job->lines)))
		return EXIT_ERROR;
	/* In case the starter is killed. */
	prctl(PR_SET_CHILD_SUBREAPER, job->argv != NULL);
	if (job->argv) {
		job->pid = guard_fork_tied(GUARD_ORDER_TO_END);
		if (job->pid == 0)
			be_starter(job);
	}
	setsid();
	return job->pid < 0 || (job->argv && lines_start(&job->lines)) ? EXIT_ERROR : 0;
}

bool job_is_interrupted(void)
{
	sigset_t orders, pending;

	guard_orders(&orders);
	sigpending(&pending);
	sigandset(&pending, &pending, &orders);
	return !sigisemptyset(&pending);
}

bool job_has_ended(const struct job *job)
{
	return process_has_ended(job->pid);
}

bool job_wait(const struct job *job, double seconds)
{
	double deadline = hp_now_seconds() + seconds;

	while (!job_is_interrupted() && !job_has_ended(job)) {
		seconds = deadline - hp_now_seconds();
		if (seconds <= 0)
			return true;
		usleep((useconds_t)(MIN(seconds, POLL_SECONDS) * 1e6));
	}
	return false;
}

int job_finish(struct job *job)
{
	int status = 0;

	if (!job->argv)
		return 0;
	kill(job->pid, GUARD_ORDER_TO_END);
	waitpid(job->pid, &status, 0);
	if (WIFSIGNALED(status))
		descendants_end(getpid(), GRACE_SECONDS);
	lines_finish(&job->lines);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}
