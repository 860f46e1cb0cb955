/*
 * Runs a command as a child, with the runtime's log in a temporary file. To its caller, this
 * process should look like the command itself.
 */
#ifndef HUGEPAGECTL_SPAWN_SUPERVISE_H
#define HUGEPAGECTL_SPAWN_SUPERVISE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "hugepagectl/spawn/launch.h"

struct supervision {
	/* Leaves stdout to this process, for results of its own. */
	bool stdout_to_stderr;
	/* Called about once a second while the command runs. May be NULL. */
	void (*tick)(const struct supervision *supervision);
	void *context; /* for tick */
	/* Set by supervise() */
	char log[PATH_MAX];
	pid_t pid;
	int wait_status;
	bool has_run; /* false if the command could not be started; the cause is printed already */
	bool has_whole_log; /* the same if the log may lack lines */
};

/* Replaces this process with @argv on huge pages. Returns only the exit code of a failure. */
int supervise_exec(const struct launch *launch, char *const *argv);

/*
 * Runs @argv, which is the end of main()'s, and gives it this process's descriptors, timers and
 * signals. Returns EXIT_ERROR after a message, or 0 when the command has ended. All signals are
 * then still blocked, so that none can cut the caller's output short or leave the log behind. Call
 * one of the next two functions after reading the log.
 */
int supervise(struct supervision *supervision, const struct launch *launch, char *const *argv);

/* Passes the log on to the user's own HUGEPAGE_LOG, removes it, and unblocks the signals. */
void supervise_finish(const struct supervision *supervision);

/* Finishes the log too, and ends as the command did: see exit_code_like(). */
int supervise_exit(const struct supervision *supervision);

#endif
