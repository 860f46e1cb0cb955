#include "hugepagectl/bench/progress/counter.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/bench/common/guard.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define MAX_SECONDS 10
#define POLL_MS 20
#define MAX_OUTPUT 1024
#define EXIT_OF_SH 126 /* or more: it could not run a command */
#define SPACES " \t\r\n"

/* So that all of it can be ended. */
static bool make_group(void *unused)
{
	(void)unused;
	return !setpgid(0, 0);
}

/* Reads until the command has ended, and returns NULL; or else what went wrong. */
static const char *collect(struct child *sh, int from, char *text, struct reading *reading)
{
	double deadline = hp_now_seconds() + MAX_SECONDS;
	struct pollfd pipe = { from, POLLIN, 0 };
	size_t len = 0;

	while (len < MAX_OUTPUT && hp_now_seconds() < deadline && !guard_must_end()) {
		ssize_t got = poll(&pipe, 1, pipe.fd < 0 ? 1 : POLL_MS) > 0 ?
				      read(from, text + len, MAX_OUTPUT - len) :
				      -1;

		if (got > 0) {
			len += got;
			reading->time = hp_now_seconds();
		} else if (got == 0) {
			pipe.fd = -1;
		} else if (pipe.fd < 0 && waitpid(sh->pid, &sh->status, WNOHANG) == sh->pid) {
			return sh->status ? "has failed" : NULL;
		}
	}
	kill(-sh->pid, SIGKILL);
	child_wait(sh);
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

const char *counter_read(const char *script, struct reading *reading, bool *may_mend)
{
	static char complaint[160];
	char text[MAX_OUTPUT + 1] = "";
	char *argv[] = { (char *)"sh", (char *)"-c", (char *)script, NULL };
	int ends[2] = { -1, -1 }, err = pipe2(ends, O_CLOEXEC);
	struct child sh = { argv, .stdio = { CHILD_NULL, ends[1] }, .prepare = make_group };
	const char *problem;

	err = err ? err : child_start(&sh);
	close(ends[1]);
	problem = err ? "could not be started" : collect(&sh, ends[0], text, reading);
	close(ends[0]);
	*may_mend = !err && !*text && WIFEXITED(sh.status) && WEXITSTATUS(sh.status) < EXIT_OF_SH;
	if (problem || find_number(text, &reading->count))
		return problem;
	if (*text && text[strlen(text) - 1] == '\n')
		text[strlen(text) - 1] = '\0';
	snprintf(complaint, sizeof(complaint),
		 "printed '%.80s', which is not a number; it must print exactly one", text);
	return complaint;
}
