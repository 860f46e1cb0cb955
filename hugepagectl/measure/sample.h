/* One timed run of a command. */
#ifndef HUGEPAGECTL_MEASURE_SAMPLE_H
#define HUGEPAGECTL_MEASURE_SAMPLE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Its standard input, output and error are /dev/null, but for these two flags. */
struct hp_command {
	char *const *argv; /* argv[0] is looked up in this process's PATH */
	char *const *envp;
	bool shows_errors; /* it keeps our standard error */
	bool reads_input;  /* and our standard input */
};

/* What to count, as perf_event_open(2) names it. */
struct hp_event {
	uint32_t type;
	uint64_t config;
};

extern const struct hp_event hp_itlb_misses;

struct hp_sample {
	double seconds; /* on the clock that the function which takes the sample names */
	double events;	/* in user mode, descendants included; NAN when there is no such counter */
	int status;	/* as waitpid() gives it */
};

/* Counts @event in the commands that this process starts from now on. A descriptor, or -1. */
int hp_counter_open(const struct hp_event *event);
/* The same in thread @tid and what it starts, from now or from its next exec. */
int hp_counter_open_for(const struct hp_event *event, pid_t tid, bool waits_for_exec);
/* The count so far; NAN while nothing has run. */
double hp_counter_read(int counter);
/* Returns the count; NAN for -1. */
double hp_counter_close(int counter);

/* The wall clock, which never jumps. */
double hp_now_seconds(void);

/* Returns 0 or a negative errno. The caller waits for @pid. */
int hp_command_start(const struct hp_command *command, pid_t *pid);

/*
 * Runs @command to its end, times it on the wall clock and counts @event, which may be NULL.
 * Returns 0, or a negative errno when it could not be started.
 */
int hp_sample_take(const struct hp_command *command, const struct hp_event *event,
		   struct hp_sample *sample);

#endif
