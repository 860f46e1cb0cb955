#include "hugepagectl/bench/progress/job.h"

#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

/* Between SIGTERM and SIGKILL, for the job to save its work. */
#define GRACE_SECONDS 10
#define POLL_SECONDS 0.02

/*
 * The signal is for when all our processes are killed. Python would hold its lines back in a pipe,
 * for minutes.
 */
static bool prepare_job(void *context)
{
	const struct job *job = context;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (!isatty(job->output.theirs[0]))
		setenv("PYTHONUNBUFFERED", "1", false);
	return true;
}

/* After Ctrl-C the job has had a signal already, and a second one could cut a checkpoint short. */
static _Noreturn void be_starter(struct job *job)
{
	struct child first = { job->argv,
			       .stdio = { 0, job->output.theirs[0], job->output.theirs[1] },
			       .prepare = prepare_job, .context = job };
	double deadline;
	int err, status;

	/* So that it can end the job after `killall hugepagectl`. */
	prctl(PR_SET_NAME, "libhp-starter");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	err = child_start(&first);
	if (err) {
		child_complain(job->argv[0], err);
		_exit(EXIT_ERROR);
	}
	guard_await(&first, true, SIGNALS(GUARD_ORDER_TO_END));
	status = signal_is_pending(SIGINT) ? 0 : first.status;
	deadline = hp_now_seconds() + GRACE_SECONDS;
	while (signal_is_pending(SIGINT) && child_reap(&first) && hp_now_seconds() < deadline)
		usleep(POLL_SECONDS * 1e6);
	process_tree_end(getpid(), GRACE_SECONDS);
	child_reap(&first);
	_exit(status ? child_tell_of_failure(job->argv[0], status, "") : 0);
}

int job_begin(struct job *job)
{
	descriptors_fill_standard();
	if (guard_leave_front() || (job->argv && output_open(&job->output)))
		return EXIT_ERROR;
	/* In case the starter is killed. */
	prctl(PR_SET_CHILD_SUBREAPER, job->argv != NULL);
	if (job->argv && (job->pid = guard_fork_tied(GUARD_ORDER_TO_END)) == 0)
		be_starter(job);
	setsid();
	return job->pid < 0 || (job->argv && output_start(&job->output)) ? EXIT_ERROR : 0;
}

double job_now(const struct job *job)
{
	return hp_now_seconds() - job->suspended_seconds;
}

bool job_wait(struct job *job, double seconds)
{
	double deadline = job_now(job) + seconds;

	while (!guard_must_end() && !process_has_ended(job->pid)) {
		double start = hp_now_seconds();

		seconds = deadline - job_now(job);
		if (thread_state(getppid(), 0) == 'T') {
			usleep(POLL_SECONDS * 1e6);
			job->suspended_seconds += hp_now_seconds() - start;
		} else if (seconds > 0) {
			usleep((useconds_t)(MIN(seconds, POLL_SECONDS) * 1e6));
		} else {
			return true;
		}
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
		process_tree_end(getpid(), GRACE_SECONDS);
	output_finish(&job->output);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}
