#include "hugepagectl/supervise.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/cli.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

int supervise_exec(const struct launch *launch, char *const *argv)
{
	int err = launch_export(launch, argv);

	if (err)
		return err;
	execvp(argv[0], argv);
	err = errno;
	cli_warn("cannot run %s: %s", argv[0], strerror(err));
	return err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/*
 * Children that drop their privileges must be able to append, so anyone may who knows the name; the
 * directory cannot be listed.
 */
static bool create_log(char path[PATH_MAX])
{
	const char *tmp = getenv("TMPDIR");
	size_t len;
	int fd;

	snprintf(path, PATH_MAX - 16, "%s/hugepagectl-XXXXXX", tmp && *tmp == '/' ? tmp : "/tmp");
	if (!mkdtemp(path) || chmod(path, 0711))
		return false;
	len = strlen(path);
	snprintf(path + len, PATH_MAX - len, "/log-XXXXXX");
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return false;
	fchmod(fd, 0622);
	close(fd);
	return true;
}

/* All but those that stop this process along with its group, and those of its own faults. */
static sigset_t forwarded_signals(void)
{
	static const int kept[] = { SIGTSTP, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGFPE, SIGILL };
	sigset_t signals;

	sigfillset(&signals);
	for (size_t i = 0; i < sizeof(kept) / sizeof(kept[0]); i++)
		sigdelset(&signals, kept[i]);
	return signals;
}

static void await(struct supervision *supervision, const sigset_t *signals)
{
	const struct timespec second = { .tv_sec = 1 };
	siginfo_t info;

	while (waitpid(supervision->pid, &supervision->wait_status, WNOHANG) == 0) {
		int number = sigtimedwait(signals, &info, &second);

		if (number < 0 && supervision->tick)
			supervision->tick(supervision);
		/* The terminal's keys reach the whole group; a hangup only its leader. */
		if (number > 0 && number != SIGCHLD && (info.si_code <= 0 || number == SIGHUP))
			kill(supervision->pid, number);
	}
}

int supervise(struct supervision *supervision, const struct launch *launch, char *const *argv)
{
	sigset_t signals = forwarded_signals(), old_mask;
	struct launch logged = *launch;
	sighandler_t old_action;

	if (!create_log(supervision->log))
		return cli_error("cannot create %s: %s; set TMPDIR", supervision->log,
				 strerror(errno));
	logged.values[HP_VAR_LOG] = supervision->log;
	fflush(NULL);
	old_action = signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &old_mask);
	supervision->pid = fork();
	if (supervision->pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		signal(SIGCHLD, old_action);
		sigprocmask(SIG_SETMASK, &old_mask, NULL);
		if (supervision->stdout_to_stderr)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		_exit(supervise_exec(&logged, argv));
	}
	if (supervision->pid > 0)
		await(supervision, &signals);
	else
		cli_warn("cannot start a process: %s", strerror(errno));
	/* What is pending was meant for the command, and must not cut the report short. */
	while (sigtimedwait(&signals, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	if (supervision->pid < 0)
		supervise_finish(supervision);
	return supervision->pid < 0 ? EXIT_ERROR : 0;
}

static void copy_log(const char *path, FILE *to)
{
	FILE *from = fopen(path, "re");
	char buffer[BUFSIZ];
	size_t len;

	if (!from)
		return;
	while ((len = fread(buffer, 1, sizeof(buffer), from)))
		fwrite(buffer, 1, len, to);
	fclose(from);
}

void supervise_finish(const struct supervision *supervision)
{
	const char *wanted = getenv("HUGEPAGE_LOG");
	char *directory = cli_must(strdup(supervision->log));
	FILE *to = NULL;

	if (wanted && *wanted)
		to = strcmp(wanted, "stderr") == 0 ? stderr : fopen(wanted, "ae");
	if (to)
		copy_log(supervision->log, to);
	if (to && to != stderr)
		fclose(to);
	unlink(supervision->log);
	*strrchr(directory, '/') = '\0';
	rmdir(directory);
	free(directory);
}

int supervise_exit_like(int wait_status)
{
	int number = WTERMSIG(wait_status);
	sigset_t signals;

	if (!WIFSIGNALED(wait_status))
		return WEXITSTATUS(wait_status);
	/* Our core file would overwrite the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, number);
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
	raise(number);
	return 128 + number;
}
