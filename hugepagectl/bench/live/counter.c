#include "hugepagectl/bench/live/counter.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define MAX_SECONDS 10
#define POLL_MS 20
#define MAX_OUTPUT 1024
#define SPACES " \t\r\n"

/* So that all of it can be ended. */
static bool make_group(void *unused)
{
	(void)unused;
	return !setpgid(0, 0);
}

/* Reads until the command has ended, and returns NULL; or else what went wrong. */
static const char *collect(pid_t pid, int from, char *text, struct reading *reading)
{
	double deadline = hp_now_seconds() + MAX_SECONDS;
	struct pollfd pipe = { from, POLLIN, 0 };
	size_t len = 0;
	int status;

	while (len < MAX_OUTPUT && hp_now_seconds() < deadline && !guard_must_end()) {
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
	char text[MAX_OUTPUT + 1] = "",
			       *argv[] = { (char *)"sh", (char *)"-c", (char *)script, NULL };
	int ends[2] = { -1, -1 }, err = pipe2(ends, O_CLOEXEC);
	struct child sh = { argv, .stdio = { CHILD_NULL, ends[1] }, .prepare = make_group };
	const char *problem;

	err = err ? err : child_start(&sh);
	close(ends[1]);
	problem = err ? "could not be started" : collect(sh.pid, ends[0], text, reading);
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
