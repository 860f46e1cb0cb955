/* Runs a command as a child, with the runtime's log in a temporary file. */
#ifndef HUGEPAGECTL_SUPERVISE_H
#define HUGEPAGECTL_SUPERVISE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "hugepagectl/launch.h"

struct supervision {
	bool stdout_to_stderr;
	/* Called about once a second while the command runs. May be NULL. */
	void (*tick)(const struct supervision *supervision);
	/* Set by supervise() */
	char log[PATH_MAX];
	pid_t pid;
	int wait_status;
};

/* Replaces this process with @argv on huge pages. Returns only the exit code of a failure. */
int supervise_exec(const struct launch *launch, char *const *argv);

/* Runs @argv to its end, passing signals on. 0, or EXIT_ERROR after a message. */
int supervise(struct supervision *supervision, const struct launch *launch, char *const *argv);

/* Passes the log on to the user's own HUGEPAGE_LOG, if any, and removes it. */
void supervise_finish(const struct supervision *supervision);

/* The exit code for @wait_status. After a signal, this process dies of the same one instead. */
int supervise_exit_like(int wait_status);

#endif
