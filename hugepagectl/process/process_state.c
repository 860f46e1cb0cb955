#include "hugepagectl/process/process_state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As proc(5) numbers them. */
#define FIELD_NAME 2
#define FIELD_STATE 3
#define FIELD_NR_THREADS 20

/* A new PID namespace may still have the old /proc, where the same number is another process. */
static bool proc_has_our_pids(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

int process_state_open(pid_t pid)
{
	char path[32];

	if (pid == getpid())
		return open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	return proc_has_our_pids() ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

/* The name may hold spaces and parentheses, so the count starts at its end. */
static const char *field(const char *text, int number)
{
	const char *at = strrchr(text, ')');

	for (int i = FIELD_NAME; at && i < number; i++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : "";
}

enum process_state process_state_read(int fd)
{
	char text[1024] = "";
	long nr_threads;
	char state;

	if (pread(fd, text, sizeof(text) - 1, 0) < 0)
		return errno == ESRCH ? PROCESS_ENDED : PROCESS_UNKNOWN;
	state = *field(text, FIELD_STATE);
	nr_threads = strtol(field(text, FIELD_NR_THREADS), NULL, 10);
	/* The state is that of the main thread, which may end before the others do. */
	if (state == 'Z')
		return nr_threads == 1 ? PROCESS_ENDED : PROCESS_UNKNOWN;
	return state == 'T' || state == 't' ? PROCESS_STOPPED : PROCESS_RUNNING;
}
