/*
 * A signal does not say whether it was sent to one PID or to a whole process group. The command's
 * parent has to know, because it must pass on the first kind only. So it keeps a witness: a second
 * child in the same group, with all signals blocked. Nobody has a reason to signal the witness
 * alone, so a signal that is pending there has gone to the command as well.
 *
 * Linux signals the newest member of a group first. When a signal to the group reaches the parent,
 * the witness therefore has it already.
 *
 * Every function here also works when the witness could not be started, or has been killed.
 */
#ifndef HUGEPAGECTL_SPAWN_WITNESS_H
#define HUGEPAGECTL_SPAWN_WITNESS_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct witness {
	pid_t pid;
	int socket;
};

/* Call with all signals blocked. @argv is the command's, and is the end of main()'s. */
struct witness witness_start(pid_t command, char *const *argv);
void witness_end(const struct witness *witness);

/*
 * Whether the witness got the signal too, from the same sender; each one is counted once. With
 * @may_wait, it has a moment to arrive.
 */
bool witness_saw(const struct witness *witness, const siginfo_t *info, bool may_wait);

/*
 * Call after a time without signals. Forgets those that never reached the parent, such as the ones
 * from `pkill -P`, so that they cannot be mistaken for later ones.
 */
void witness_expire(const struct witness *witness);

/*
 * A stopped parent cannot notice that its child was continued or killed. While @is_on, the witness
 * sends it SIGCONT whenever the command is not stopped.
 */
void witness_watch(const struct witness *witness, bool is_on);

#endif
