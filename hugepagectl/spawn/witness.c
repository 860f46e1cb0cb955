#include "hugepagectl/spawn/witness.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/proc/process_state.h"

#define NAME "hp-witness"
/* Service managers signal each process of a cgroup in turn, and may begin with the parent. */
#define GRACE_MS 50
/* How often one process looks whether another is stopped. */
#define POLL_MS 50

/* The answer to each is one bool. */
struct request {
	enum {
		TAKE,
		EXPIRE,
		WATCH,
		STOP_WATCHING
	} kind;
	/* For TAKE */
	int number;
	pid_t sender;
	int wait_ms;
};

static bool take_pending(int number, int wait_ms, siginfo_t *info)
{
	const struct timespec timeout = { .tv_nsec = wait_ms * 1000000L };
	sigset_t one;

	sigemptyset(&one);
	sigaddset(&one, number);
	return sigtimedwait(&one, info, &timeout) == number;
}

static bool take(const struct request *request, sigset_t *old)
{
	siginfo_t info;

	sigdelset(old, request->number);
	while (take_pending(request->number, request->wait_ms, &info))
		if (info.si_pid == request->sender)
			return true;
	return false;
}

/* Only what was pending the last time too: a new signal may still be on its way to the parent. */
static void expire(sigset_t *old)
{
	for (int number = 1; number < NSIG; number++)
		while (sigismember(old, number) == 1 && take_pending(number, 0, NULL))
			;
	sigpending(old);
}

/* Until the next request, since the first SIGCONT may come before the parent has stopped. */
static void watch(int socket, pid_t parent, int state_fd)
{
	struct pollfd request = { .fd = socket, .events = POLLIN };

	while (state_fd >= 0 && poll(&request, 1, POLL_MS) == 0) {
		enum process_state state = process_state_read(state_fd);

		if (state == PROCESS_RUNNING || state == PROCESS_ENDED)
			kill(parent, SIGCONT);
	}
}

static void answer_requests(int socket, pid_t parent, pid_t command)
{
	int state_fd = process_state_open(command);
	struct request request;
	sigset_t old;

	sigemptyset(&old);
	while (recv(socket, &request, sizeof(request), 0) == sizeof(request)) {
		bool answer = request.kind == TAKE && take(&request, &old);

		if (request.kind == EXPIRE)
			expire(&old);
		send(socket, &answer, sizeof(answer), MSG_NOSIGNAL);
		if (request.kind == WATCH)
			watch(socket, parent, state_fd);
	}
}

/*
 * `pkill hugepagectl` must miss the witness, as it misses the command, and `pkill -f ARGUMENT` must
 * hit both. So the witness takes another name, and keeps only the command's part of the arguments.
 */
static void change_name(char *const *argv)
{
	size_t len = argv[0] - program_invocation_name;

	prctl(PR_SET_NAME, NAME);
	memset(program_invocation_name, 0, len);
	snprintf(program_invocation_name, len, NAME);
}

/* SIGSTOP cannot be blocked, and the SIGCONT after it may have gone to the parent alone. */
static void continue_if_stopped(const struct witness *witness)
{
	siginfo_t info = { 0 };

	if (!waitid(P_PID, witness->pid, &info, WSTOPPED | WNOHANG) && info.si_pid)
		kill(witness->pid, SIGCONT);
}

/* Returns @fallback if there is no witness. */
static bool ask(const struct witness *witness, struct request request, bool fallback)
{
	struct pollfd ready = { .fd = witness->socket, .events = POLLIN };
	bool answer;

	if (send(witness->socket, &request, sizeof(request), MSG_NOSIGNAL) < 0)
		return fallback;
	while (poll(&ready, 1, POLL_MS) == 0)
		continue_if_stopped(witness);
	return recv(witness->socket, &answer, sizeof(answer), 0) > 0 ? answer : fallback;
}

struct witness witness_start(pid_t command, char *const *argv)
{
	struct witness witness = { .pid = -1, .socket = -1 };
	pid_t parent = getpid();
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return witness;
	witness.pid = fork();
	if (witness.pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(ends[0]);
		change_name(argv);
		answer_requests(ends[1], parent, command);
		_exit(0);
	}
	close(ends[1]);
	witness.socket = ends[0];
	/* Once it answers, it has its name. */
	ask(&witness, (struct request){ .kind = STOP_WATCHING }, false);
	return witness;
}

void witness_end(const struct witness *witness)
{
	/* If it was killed and reaped earlier, the PID is not ours any more. */
	if (witness->pid > 0 && waitpid(witness->pid, NULL, WNOHANG) == 0) {
		kill(witness->pid, SIGKILL);
		waitpid(witness->pid, NULL, 0);
	}
	if (witness->socket >= 0)
		close(witness->socket);
}

bool witness_saw(const struct witness *witness, const siginfo_t *info, bool may_wait)
{
	struct request request = { TAKE, info->si_signo, info->si_pid, may_wait ? GRACE_MS : 0 };
	/* The terminal's keys reach the whole group; a hangup only the session's leader. */
	bool guess = info->si_code == SI_KERNEL && info->si_signo != SIGHUP;

	return ask(witness, request, guess);
}

void witness_expire(const struct witness *witness)
{
	ask(witness, (struct request){ .kind = EXPIRE }, false);
}

void witness_watch(const struct witness *witness, bool is_on)
{
	ask(witness, (struct request){ .kind = is_on ? WATCH : STOP_WATCHING }, false);
}
