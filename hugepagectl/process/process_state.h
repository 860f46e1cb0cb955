/* Whether a process that is not our child is running, stopped or gone, from /proc/PID/stat. */
#ifndef HUGEPAGECTL_PROCESS_PROCESS_STATE_H
#define HUGEPAGECTL_PROCESS_PROCESS_STATE_H

#include <sys/types.h>

enum process_state {
	PROCESS_UNKNOWN,
	PROCESS_RUNNING,
	PROCESS_STOPPED,
	PROCESS_ENDED /* a zombie too */
};

/*
 * A descriptor for process_state_read(), or -1. It stays with the process, even when another one
 * gets the same PID later.
 */
int process_state_open(pid_t pid);

enum process_state process_state_read(int fd);

#endif
