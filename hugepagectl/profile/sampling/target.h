/* The process that is profiled: a command that we start, or one that runs already. */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_TARGET_H
#define HUGEPAGECTL_PROFILE_SAMPLING_TARGET_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct target {
	pid_t pid;
	char *const *argv; /* NULL for a process that is not our child */
	int channel;	   /* to a command that has not started yet */
	int state;	   /* see process_state_open() */
	bool has_ended, has_failed;
};

/* These three return 0, or EXIT_ERROR after a message. */
int target_find(struct target *target, pid_t pid);
/* The command waits before its exec, so that sampling can be set up. Its stdout is our stderr. */
int target_fork(struct target *target, char *const *argv);
int target_start(struct target *target);

/* Waits for a child or a tracee that waitid() has shown as ended. It need not be the target. */
void target_reap(struct target *target, const siginfo_t *ended);
bool target_has_ended(struct target *target);

/* A command that has started is left to run. */
void target_close(struct target *target);

#endif
