/* One timed run of a command. */
#ifndef HUGEPAGECTL_BENCH_SAMPLE_H
#define HUGEPAGECTL_BENCH_SAMPLE_H

#include <stdbool.h>
#include <sys/types.h>

#include "hugepagectl/proc/counter.h"

/* Its standard input, output and error are /dev/null, but for these two flags. */
struct hp_command {
	char *const *argv; /* argv[0] is looked up in this process's PATH */
	char *const *envp;
	bool shows_errors; /* it keeps our standard error */
	bool reads_input;  /* and our standard input */
};

struct hp_sample {
	double seconds; /* from its start to its end */
	double events;	/* in user mode, descendants included; NAN when there is no such counter */
	int status;	/* as waitpid() gives it */
};

/* Returns 0 or a negative errno. The caller waits for @pid. */
int hp_command_start(const struct hp_command *command, pid_t *pid);

/*
 * Runs @command to its end, times it on the wall clock and counts @event, which may be NULL.
 * Returns 0, or a negative errno when it could not be started.
 */
int hp_sample_take(const struct hp_command *command, const struct hp_event *event,
		   struct hp_sample *sample);

#endif
