#include "hugepagectl/profile/sampling/target.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"

int target_find(struct target *target, pid_t pid)
{
	struct mappings mappings;
	int err = mappings_read(pid, &mappings);

	mappings_free(&mappings);
	*target = (struct target){ .pid = pid, .channel = -1, .state = process_state_open(pid) };
	if (err == -ESRCH || (!err && target_has_ended(target)))
		return cli_error("there is no process %d", pid);
	if (err)
		return cli_error("cannot read process %d: %s; run this as its user, or as root",
				 pid, strerror(-err));
	return 0;
}

/* The channel closes at the exec, or carries the errno of its failure. */
static _Noreturn void become_command(int channel, char *const *argv)
{
	char go;
	int err;

	if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(EXIT_ERROR);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	execvp(argv[0], argv);
	err = errno;
	send(channel, &err, sizeof(err), MSG_NOSIGNAL);
	_exit(EXIT_ERROR);
}

int target_fork(struct target *target, char *const *argv)
{
	int ends[2], err;

	*target = (struct target){ .argv = argv, .channel = -1, .state = -1 };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return cli_error("cannot start %s: %s", argv[0], strerror(errno));
	target->pid = fork();
	err = errno;
	if (target->pid == 0) {
		close(ends[0]);
		become_command(ends[1], argv);
	}
	close(ends[1]);
	target->channel = ends[0];
	return target->pid < 0 ? cli_error("cannot start %s: %s", argv[0], strerror(err)) : 0;
}

int target_start(struct target *target)
{
	int err = 0;

	if (!target->argv)
		return 0;
	if (send(target->channel, "", 1, MSG_NOSIGNAL) < 0 ||
	    TEMP_FAILURE_RETRY(read(target->channel, &err, sizeof(err))) < 0)
		err = errno;
	return err ? cli_error("cannot run %s: %s", target->argv[0], strerror(err)) : 0;
}

void target_reap(struct target *target, const siginfo_t *ended)
{
	int status = 0;

	waitpid(ended->si_pid, &status, WNOHANG | __WALL);
	if (ended->si_pid != target->pid)
		return;
	target->has_ended = true;
	target->has_failed = target->argv && status != 0;
}

bool target_has_ended(struct target *target)
{
	siginfo_t info = { 0 };

	if (!target->argv)
		target->has_ended |= process_state_read(target->state) == PROCESS_ENDED;
	/* This shows a stop for ptrace too, which is the sampler's to handle. */
	else if (!target->has_ended &&
		 !waitid(P_PID, target->pid, &info, WEXITED | WNOHANG | WNOWAIT) && info.si_pid &&
		 info.si_code != CLD_TRAPPED)
		target_reap(target, &info);
	return target->has_ended;
}

void target_close(struct target *target)
{
	if (target->channel >= 0)
		close(target->channel);
	if (target->state >= 0)
		close(target->state);
}
