#include "hugepagectl/spawn/relay.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_pending(int number)
{
	sigset_t pending;

	return !sigpending(&pending) && sigismember(&pending, number) == 1;
}

static bool take_pending(int number)
{
	sigset_t one;

	sigemptyset(&one);
	sigaddset(&one, number);
	return sigtimedwait(&one, NULL, &(struct timespec){ 0 }) == number;
}

/* The signal that keeps the command stopped, or 0. */
static int stop_signal(const struct relay *relay)
{
	siginfo_t info = { 0 };

	waitid(P_PID, relay->command, &info, WSTOPPED | WNOHANG | WNOWAIT);
	return info.si_pid ? info.si_status : 0;
}

/* A SIGCHLD for our children, a SIGPIPE from our own write, or the witness's SIGCONT. */
static bool is_for_us(const struct relay *relay, const siginfo_t *info)
{
	if (info->si_code == SI_USER)
		return info->si_pid == getpid() || info->si_pid == relay->witness.pid;
	return info->si_signo == SIGCHLD && info->si_code > 0;
}

static bool went_to_group(const struct relay *relay, const siginfo_t *info)
{
	int number = info->si_signo;

	/* sigqueue() and similar calls take a single PID. */
	if (info->si_code < 0)
		return false;
	/* In a burst only the last signal waits, or the delays would add up. */
	if (!witness_saw(&relay->witness, info, info->si_code == SI_USER && !is_pending(number)))
		return false;
	/*
	 * Standard signals do not queue. One that was sent again after we took ours has merged with
	 * the first in the witness, so it has to merge here too.
	 */
	while (number < SIGRTMIN && take_pending(number) &&
	       witness_saw(&relay->witness, info, false))
		;
	return true;
}

/*
 * A stop signal and SIGCONT cancel each other while they are pending, in the witness too. One that
 * we took just before the other came must not reach the command after it.
 */
static bool is_cancelled(int number)
{
	if (number == SIGCONT)
		return is_pending(SIGTSTP) || is_pending(SIGTTIN) || is_pending(SIGTTOU);
	return (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) && is_pending(SIGCONT);
}

/* The kernel lets us keep the value and the sender of a queued signal, but of no other kind. */
static void forward(const struct relay *relay, siginfo_t *info)
{
	if (info->si_code >= 0 ||
	    syscall(SYS_rt_sigqueueinfo, relay->command, info->si_signo, info))
		kill(relay->command, info->si_signo);
}

/*
 * Programs such as timeout(1) make a process group of their own. Without us, the command would have
 * been the leader of our group, and its call would have changed nothing. So signals to our group
 * must reach the new group too.
 */
static bool has_split_our_group(const struct relay *relay)
{
	return getpgrp() == getpid() && getpgid(relay->command) == relay->command;
}

void relay_signal(const struct relay *relay, siginfo_t *info)
{
	int number = info->si_signo;
	bool is_to_group;

	if (is_for_us(relay, info))
		return;
	is_to_group = went_to_group(relay, info);
	if (is_cancelled(number))
		return;
	if (is_to_group && has_split_our_group(relay))
		killpg(relay->command, number);
	else if (!is_to_group)
		forward(relay, info);
}

void relay_raise(int number)
{
	sighandler_t old_action = signal(number, SIG_DFL);
	sigset_t one, old_mask;

	sigemptyset(&one);
	sigaddset(&one, number);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &one, &old_mask);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	if (old_action != SIG_ERR)
		signal(number, old_action);
}

/* Not sigisemptyset(), which overlooks real-time signals in some versions of glibc. */
static bool is_any_pending(void)
{
	for (int number = 1; number < NSIG; number++)
		if (is_pending(number))
			return true;
	return false;
}

void relay_stop(const struct relay *relay)
{
	int number = stop_signal(relay);

	/* Pending signals are passed on first, since they may continue the command. */
	if (!number || is_any_pending())
		return;
	witness_watch(&relay->witness, true);
	if (!is_pending(SIGCONT))
		relay_raise(number);
	witness_watch(&relay->witness, false);
}
