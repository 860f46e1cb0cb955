#include "hugepagectl/measure/sample.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <math.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

const struct hp_event hp_itlb_misses = {
	.type = PERF_TYPE_HW_CACHE,
	.config = PERF_COUNT_HW_CACHE_ITLB | PERF_COUNT_HW_CACHE_OP_READ << 8 |
		  PERF_COUNT_HW_CACHE_RESULT_MISS << 16,
};

int hp_counter_open_for(const struct hp_event *event, pid_t tid, bool waits_for_exec)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = event->type,
		.config = event->config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled = waits_for_exec,
		.inherit = 1,
		.enable_on_exec = waits_for_exec,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};

	return syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* The counter stays off in this process. Each child inherits it, and exec switches it on. */
int hp_counter_open(const struct hp_event *event)
{
	return hp_counter_open_for(event, 0, true);
}

/* Scales up, since the kernel rotates events when it has too few hardware counters. */
double hp_counter_read(int counter)
{
	struct {
		uint64_t count, enabled_ns, running_ns;
	} value;

	if (read(counter, &value, sizeof(value)) != sizeof(value) || !value.running_ns)
		return NAN;
	return (double)value.count * (double)value.enabled_ns / (double)value.running_ns;
}

double hp_counter_close(int counter)
{
	double count;

	if (counter < 0)
		return NAN;
	count = hp_counter_read(counter);
	close(counter);
	return count;
}

double hp_now_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int hp_command_start(const struct hp_command *command, pid_t *pid)
{
	int last_silent = command->shows_errors ? STDOUT_FILENO : STDERR_FILENO;
	posix_spawn_file_actions_t actions;
	int err = posix_spawn_file_actions_init(&actions);

	if (err)
		return -err;
	for (int fd = command->reads_input ? STDOUT_FILENO : STDIN_FILENO;
	     !err && fd <= last_silent; fd++)
		err = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	if (!err)
		err = posix_spawnp(pid, command->argv[0], &actions, NULL, command->argv,
				   command->envp);
	posix_spawn_file_actions_destroy(&actions);
	return -err;
}

int hp_sample_take(const struct hp_command *command, const struct hp_event *event,
		   struct hp_sample *sample)
{
	int counter = event ? hp_counter_open(event) : -1;
	double start = hp_now_seconds();
	pid_t pid = 0;
	int err = hp_command_start(command, &pid);

	if (!err && TEMP_FAILURE_RETRY(waitpid(pid, &sample->status, 0)) < 0)
		err = -errno;
	sample->seconds = hp_now_seconds() - start;
	sample->events = hp_counter_close(counter);
	return err;
}
