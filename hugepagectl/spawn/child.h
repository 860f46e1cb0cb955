/*
 * Starting a command, and waiting for it. A process that waits blocks its signals, and takes them
 * with signals_wait(). Its commands still start with the signals that it was started with.
 */
#ifndef HUGEPAGECTL_SPAWN_CHILD_H
#define HUGEPAGECTL_SPAWN_CHILD_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#define CHILD_NULL (-1) /* stands for /dev/null */

struct child {
	char *const *argv; /* argv[0] is looked up in our PATH */
	char *const *envp; /* NULL for our own */
	int stdio[3];	   /* what it gets as 0, 1 and 2; 0 leaves ours */
	/* Runs in the new process, if not NULL. False, after a message, gives -ECANCELED. */
	bool (*prepare)(void *context);
	void *context;
	/* Set by the functions below */
	pid_t pid;
	int channel; /* closes at the exec, or carries the errno of its failure */
	bool has_ended;
	int status; /* as waitpid() gives it */
};

/*
 * Puts /dev/null on those of 0, 1 and 2 that are closed, so that no file of ours gets the number
 * and receives our messages. Exec closes them again, so the command finds them as they were.
 */
void descriptors_fill_standard(void);

/* The process waits before its exec. If we exit first, it exits too. 0 or a negative errno. */
int child_fork(struct child *child);
/* Lets it go on, without waiting for the exec. */
void child_release(const struct child *child);
/* Does those of the two that are still due, and waits for the exec. 0 or a negative errno. */
int child_start(struct child *child);
/* Says why @name could not be started. Returns the exit code that a shell has for that. */
int child_complain(const char *name, int err);
/* Says that @name has ended with the wait @status, and then @more. Returns EXIT_ERROR. */
int child_tell_of_failure(const char *name, int status, const char *more);

void child_wait(struct child *child);
/* Reaps all our children that have ended, which may include @child. Whether any is left. */
bool child_reap(struct child *child);

/* NULL blocks all. An ignored SIGCHLD, which would discard exit statuses, gets its default. */
void signals_block(const sigset_t *signals);
void signals_unblock(void);
/* Takes one of the blocked @signals, and returns it; or 0 after @seconds. @info may be NULL. */
int signals_wait(const sigset_t *signals, double seconds, siginfo_t *info);
/* The set of the numbers before a 0. */
sigset_t signals_of(const int *numbers);
#define SIGNALS(...) signals_of((const int[]){ __VA_ARGS__, 0 })
bool signal_is_pending(int number);
/* Takes the default action of a signal, although it is blocked or ignored. PID 1 is immune. */
void signal_raise(int number);

/* Returns the exit code in @status, or dies of its signal. PID 1 gets 128 plus its number. */
int exit_code_like(int status);

#endif
