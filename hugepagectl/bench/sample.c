#include "hugepagectl/bench/sample.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/util/clock.h"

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
