#include "hugepagectl/bench/live/counter.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define MAX_SECONDS 10
#define POLL_MS 20
#define MAX_OUTPUT 1024
#define SPACES " \t\r\n"

/* In a process group of its own, so that all of it can be ended. Returns an errno, or 0. */
static int start(const struct job *job, const char *script, int out, pid_t *pid)
{
	char *argv[] = { (char *)"sh", (char *)"-c", (char *)script, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t how;
	int err;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
	posix_spawnattr_init(&how);
	posix_spawnattr_setsigmask(&how, &job->old_mask);
	posix_spawnattr_setflags(&how, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
	err = posix_spawnp(pid, argv[0], &actions, &how, argv, environ);
	posix_spawnattr_destroy(&how);
	posix_spawn_file_actions_destroy(&actions);
	return err;
}

/* Reads until the command has ended, and returns NULL; or else what went wrong. */
static const char *collect(pid_t pid, int from, char *text, struct reading *reading)
{
	double deadline = hp_now_seconds() + MAX_SECONDS;
	struct pollfd pipe = { from, POLLIN, 0 };
	size_t len = 0;
	int status;

	while (len < MAX_OUTPUT && hp_now_seconds() < deadline && !job_is_interrupted()) {
		ssize_t got = poll(&pipe, 1, pipe.fd < 0 ? 1 : POLL_MS) > 0 ?
				      read(from, text + len, MAX_OUTPUT - len) :
				      -1;

		if (got > 0) {
			len += got;
			reading->time = hp_now_seconds();
		} else if (got == 0) {
			pipe.fd = -1;
		} else if (pipe.fd < 0 && waitpid(pid, &status, WNOHANG) == pid) {
			return status ? "has failed" : NULL;
		}
	}
	kill(-pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return len < MAX_OUTPUT ? "did not end within 10 seconds" :
				  "printed much more than a number";
}

/* So "Questions 1234", as a database prints it, is 1234. */
static bool find_number(const char *text, double *number)
{
	size_t nr_numbers = 0;

	for (text += strspn(text, SPACES); *text; text += strspn(text, SPACES)) {
		size_t len = strcspn(text, SPACES);
		char *end;
		double value = strtod(text, &end);

		if (end == text + len && isfinite(value)) {
			*number = value;
			nr_numbers++;
		}
		text += len;
	}
	return nr_numbers == 1;
}

bool counter_read(const struct job *job, const char *script, struct reading *reading)
{
	char text[MAX_OUTPUT + 1] = "";
	const char *problem;
	int ends[2] = { -1, -1 };
	pid_t pid = 0;
	int err = pipe2(ends, O_CLOEXEC) ? errno : start(job, script, ends[1], &pid);

	close(ends[1]);
	problem = err ? "could not be started" : collect(pid, ends[0], text, reading);
	close(ends[0]);
	if (!problem && find_number(text, &reading->count))
		return true;
	if (!job_wait(job, 0))
		return false;
	if (*text && text[strlen(text) - 1] == '\n')
		text[strlen(text) - 1] = '\0';
	if (problem)
		cli_warn("the counter %s", problem);
	else
		cli_warn(
			"the counter printed '%.80s', which is not a number; it must print exactly one",
			text);
	return false;
}
