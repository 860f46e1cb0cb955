#include "bench/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* A coarse clock can give 0, which no ratio can be made of. */
#define MIN_CPU_SECONDS 1e-6

struct message {
	int err;
	struct hp_sample sample;
};

/* The CPU time of those that nobody has waited for yet, with that of their ended children. */
static double tree_cpu_seconds(pid_t root)
{
	pid_t *pids;
	size_t count = hp_process_tree(root, &pids);
	double seconds = 0;

	for (size_t i = 1; i < count; i++)
		seconds += process_cpu_seconds(pids[i]) +
			   thread_stat_read(pids[i], 0).children_seconds;
	free(pids);
	return seconds;
}

static double reaped_cpu_seconds(void)
{
	struct rusage used = { 0 };

	getrusage(RUSAGE_CHILDREN, &used);
	return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
	       (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

static double cpu_seconds_below(void)
{
	double seconds;
	pid_t pid;

	while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
		;
	seconds = reaped_cpu_seconds();
	if (pid == 0)
		seconds += tree_cpu_seconds(getpid());
	return MAX(seconds, MIN_CPU_SECONDS);
}

static int run_command(const struct child *command, struct hp_sample *sample)
{
	int counter = hp_counter_open(&hp_itlb_misses, 0, true);
	struct child child = *command;
	int err = child_start(&child);
	pid_t ended = 0;

	while (!err && ended != child.pid) {
		ended = TEMP_FAILURE_RETRY(wait(&sample->status));
		err = ended < 0 ? -errno : 0;
	}
	sample->seconds = cpu_seconds_below();
	sample->events = hp_counter_close(counter);
	return err;
}

static _Noreturn void be_keeper(const struct child *command, const sigset_t *mask, int channel)
{
	struct message message = { 0 };

	/* In our parent's session, a stopped run would get SIGHUP from the kernel if it died. */
	setsid();
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (write(channel, "", 1) != 1)
		_exit(EXIT_FAILURE);
	sigprocmask(SIG_SETMASK, mask, NULL);
	message.err = run_command(command, &message.sample);
	if (write(channel, &message, sizeof(message)) != sizeof(message))
		_exit(EXIT_FAILURE);
	/*
	 * The run may be stopped at any moment, and a stopped group that loses its last parent gets
	 * SIGHUP too. So the keeper stays until our parent is done with it.
	 */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;)
		pause();
}

int keeper_start(struct keeper *keeper, const struct child *command, const sigset_t *mask)
{
	int ends[2], err;
	char ready;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	pid = fork();
	err = pid < 0 ? -errno : 0;
	if (pid <= 0)
		close(ends[0]);
	if (pid == 0)
		be_keeper(command, mask, ends[1]);
	close(ends[1]);
	if (err)
		return err;
	*keeper = (struct keeper){ .pid = pid, .channel = ends[0] };
	/* The group must exist before it can be stopped. */
	if (TEMP_FAILURE_RETRY(read(keeper->channel, &ready, 1)) == 1)
		return 0;
	keeper_abort(keeper);
	return -ECHILD;
}

static void signal_if_outside(const struct keeper *keeper, pid_t pid, int signal)
{
	if (getpgid(pid) != keeper->pid)
		kill(pid, signal);
}

/*
 * A signal to the group reaches children that are just being forked. Such a child outside the group
 * may be missed, and then runs for one turn too many; its CPU time still counts for the right side.
 */
void keeper_stop(struct keeper *keeper)
{
	killpg(keeper->pid, SIGSTOP);
	keeper->nr_stopped = hp_process_tree(keeper->pid, &keeper->stopped);
	for (size_t i = 0; i < keeper->nr_stopped; i++)
		signal_if_outside(keeper, keeper->stopped[i], SIGSTOP);
}

/* Children first, so that a parent that watches for stopped children finds none. */
void keeper_continue(struct keeper *keeper)
{
	for (size_t i = keeper->nr_stopped; i > 0; i--)
		signal_if_outside(keeper, keeper->stopped[i - 1], SIGCONT);
	killpg(keeper->pid, SIGCONT);
	free(keeper->stopped);
	keeper->stopped = NULL;
	keeper->nr_stopped = 0;
}

bool keeper_await(const struct keeper *keeper, int milliseconds)
{
	struct pollfd channel = { .fd = keeper->channel, .events = POLLIN };

	return poll(&channel, 1, milliseconds) > 0;
}

/* Returns the keeper's wait status. */
static int dismiss(struct keeper *keeper)
{
	int status = 0;

	kill(keeper->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(keeper->pid, &status, 0));
	close(keeper->channel);
	free(keeper->stopped);
	*keeper = (struct keeper){ 0 };
	return status;
}

int keeper_finish(struct keeper *keeper, struct hp_sample *sample)
{
	struct message message;
	bool is_whole = read(keeper->channel, &message, sizeof(message)) == sizeof(message);
	int status = dismiss(keeper);

	/* A command that signals its own group takes the keeper with it. */
	*sample = is_whole ? message.sample : (struct hp_sample){ .status = status };
	return is_whole ? message.err : 0;
}

void keeper_abort(struct keeper *keeper)
{
	if (!keeper->pid)
		return;
	process_tree_end(keeper->pid, 2);
	killpg(keeper->pid, SIGKILL);
	dismiss(keeper);
}
