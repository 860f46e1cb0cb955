/* One timed run of a command. */
#ifndef HUGEPAGECTL_MEASURE_SAMPLE_H
#define HUGEPAGECTL_MEASURE_SAMPLE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Its standard input and output are /dev/null. */
struct hp_command {
	char *const *argv; /* argv[0] is looked up in this process's PATH */
	char *const *envp;
	bool shows_errors; /* it keeps our standard error */
};

/* What to count, as perf_event_open(2) names it. */
struct hp_event {
	uint32_t type;
	uint64_t config;
};

extern const struct hp_event hp_itlb_misses;

struct hp_sample {
	double seconds; /* wall time, from before the start to after the end */
	double events;	/* in user mode, descendants included; NAN when there is no such counter */
	int status;	/* as waitpid() gives it */
};

/* Returns 0 or a negative errno. The caller waits for @pid. */
int hp_command_start(const struct hp_command *command, pid_t *pid);

/*
 * Runs @command to its end and counts @event, which may be NULL. Returns 0, or a negative errno
 * when it could not be started.
 */
int hp_sample_take(const struct hp_command *command, const struct hp_event *event,
		   struct hp_sample *sample);

#endif
