/*
 * The caller knows only the PID of the command's parent. The relay makes that PID behave like the
 * command's own: it forwards signals to the command, and stops when the command stops. All signals
 * must be blocked.
 */
#ifndef HUGEPAGECTL_SPAWN_RELAY_H
#define HUGEPAGECTL_SPAWN_RELAY_H

#include "hugepagectl/spawn/witness.h"

struct relay {
	pid_t command;
	struct witness witness;
};

/* Passes on a signal that this process has taken, unless the command got it too. */
void relay_signal(const struct relay *relay, siginfo_t *info);

/* If the command is stopped, stops this process with the same signal until either is continued. */
void relay_stop(const struct relay *relay);

/* Takes the default action of a signal, although it is blocked or ignored. PID 1 is immune. */
void relay_raise(int number);

#endif
