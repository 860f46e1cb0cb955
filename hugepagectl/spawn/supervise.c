#include "hugepagectl/spawn/supervise.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/spawn/descriptors.h"
#include "hugepagectl/spawn/relay.h"
#include "hugepagectl/spawn/temp_log.h"
#include "hugepagectl/util/cli.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define NR_TIMERS (ITIMER_PROF + 1)

/* What exec would have kept for the command, but a child of ours does not start with. */
struct inheritance {
	struct itimerval timers[NR_TIMERS]; /* alarm() is one of them */
	sighandler_t child_action;
	sigset_t mask;
	bool adopts_orphans;
};

int supervise_exec(const struct launch *launch, char *const *argv)
{
	int err = launch_export(launch);

	if (err)
		return err;
	execvp(argv[0], argv);
	err = errno;
	/* The exit code must get through even if nobody reads the message. */
	signal(SIGPIPE, SIG_IGN);
	cli_warn("cannot run %s: %s", argv[0], strerror(err));
	return err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* Whether orphans become children of this process: it is PID 1 or a subreaper. */
static bool adopts_orphans(void)
{
	int is_subreaper = 0;

	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	return is_subreaper || getpid() == 1;
}

/* Leaves this process with no timers, all signals blocked, and children that it can wait for. */
static void save_inheritance(struct inheritance *inheritance)
{
	sigset_t all;

	for (int which = 0; which < NR_TIMERS; which++)
		setitimer(which, &(struct itimerval){ 0 }, &inheritance->timers[which]);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &inheritance->mask);
	inheritance->child_action = signal(SIGCHLD, SIG_DFL);
	inheritance->adopts_orphans = adopts_orphans();
}

static void inherit(const struct inheritance *inheritance)
{
	if (inheritance->adopts_orphans)
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGCHLD, inheritance->child_action);
	sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
	for (int which = 0; which < NR_TIMERS; which++)
		setitimer(which, &inheritance->timers[which], NULL);
}

/*
 * Like fork(), but the child returns only when the parent has written a byte to *@gate. The command
 * must exist before the witness does, or a signal to the group in between would be lost. But it
 * must not run yet, or it could handle that signal twice.
 */
static pid_t fork_behind_gate(int *gate)
{
	int ends[2];
	pid_t pid;
	char byte;

	if (pipe2(ends, O_CLOEXEC))
		return -1;
	pid = fork();
	if (pid <= 0)
		close(ends[1]);
	if (pid == 0) {
		/* SIGKILL cannot be passed on. EOF means that it has come already. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (read(ends[0], &byte, 1) != 1)
			_exit(EXIT_ERROR);
	}
	close(ends[0]);
	*gate = ends[1];
	return pid;
}

static int exec_child(const struct supervision *supervision, const struct launch *launch,
		      char *const *argv)
{
	struct launch logged = *launch;

	logged.values[HP_VAR_LOG] = supervision->log;
	if (supervision->stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	return supervise_exec(&logged, argv);
}

/* Reaps the other children too, since nobody else can. */
static bool has_ended(struct supervision *supervision)
{
	pid_t pid;
	int status;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == supervision->pid) {
			supervision->wait_status = status;
			return true;
		}
	return pid < 0;
}

static void await(struct supervision *supervision, const struct relay *relay)
{
	const struct timespec second = { .tv_sec = 1 };
	siginfo_t info;
	sigset_t all;

	sigfillset(&all);
	while (!has_ended(supervision)) {
		relay_stop(relay);
		if (sigtimedwait(&all, &info, &second) > 0) {
			relay_signal(relay, &info);
		} else if (errno == EAGAIN) {
			witness_expire(&relay->witness);
			if (supervision->tick)
				supervision->tick(supervision);
		}
	}
}

static void be_parent(struct supervision *supervision, int gate, char *const *argv)
{
	struct relay relay = { .command = supervision->pid };

	/* The user's log may be named through a descriptor, as /dev/stdout is. */
	descriptors_close_inherited(supervision->stdout_to_stderr, temp_log_user_file());
	relay.witness = witness_start(relay.command, argv);
	if (write(gate, "", 1) != 1)
		kill(relay.command, SIGKILL);
	close(gate);
	await(supervision, &relay);
	witness_end(&relay.witness);
}

int supervise(struct supervision *supervision, const struct launch *launch, char *const *argv)
{
	struct inheritance inheritance = { 0 };
	bool *exec_failed; /* shared with the child, since any exit code may be the command's own */
	int gate;

	descriptors_fill_standard();
	if (temp_log_create(supervision->log))
		return EXIT_ERROR;
	fflush(NULL);
	save_inheritance(&inheritance);
	supervision->old_mask = inheritance.mask;
	exec_failed = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	supervision->pid = exec_failed == MAP_FAILED ? -1 : fork_behind_gate(&gate);
	if (supervision->pid < 0) {
		cli_warn("cannot start a process: %s", strerror(errno));
		supervise_finish(supervision);
		return EXIT_ERROR;
	}
	if (supervision->pid == 0) {
		int code;

		inherit(&inheritance);
		code = exec_child(supervision, launch, argv);
		*exec_failed = true;
		_exit(code);
	}
	be_parent(supervision, gate, argv);
	supervision->has_run = !*exec_failed;
	munmap(exec_failed, 1);
	return 0;
}

void supervise_finish(const struct supervision *supervision)
{
	sigset_t all;

	temp_log_finish(supervision->log);
	/* What is pending was meant for the command. */
	sigfillset(&all);
	while (sigtimedwait(&all, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_SETMASK, &supervision->old_mask, NULL);
}

int supervise_exit(const struct supervision *supervision)
{
	int status = supervision->wait_status;

	temp_log_finish(supervision->log);
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	/* Our core file would overwrite the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	relay_raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
