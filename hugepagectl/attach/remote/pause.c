#include "hugepagectl/attach/remote/pause.h"

#include <errno.h>
#include <limits.h>
#include <setjmp.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"
#include "libhp/base/sys.h"

/* Parts of the longest pause. The rest is for letting go, and for a host that is busy. */
#define PART_FOR_STOPPING 0.3
#define PART_FOR_WORK 0.3

#define STUCK_SECONDS 5
#define RETURN_SECONDS 0.1
#define TICK_NS 1000000
/* No signal has this number, so the thread gets none when we die while it is stopped at a call. */
#define AT_CALL (SIGTRAP | 0x80)
#define WAIT_FLAGS (WEXITED | WNOHANG | __WALL)

static sigjmp_buf out_of_seize;
static volatile sig_atomic_t is_seizing;

static struct paused_thread *thread_for(struct pause *pause, pid_t tid)
{
	for (size_t i = 0; i < pause->count; i++)
		if (pause->threads[i].tid == tid)
			return &pause->threads[i];
	*cli_append(pause->threads, pause->count) =
		(struct paused_thread){ .tid = tid, .nr_sleeps = -1 };
	return &pause->threads[pause->count - 1];
}

static long count_sleeps(const struct pause *pause, pid_t tid)
{
	struct proc_status status;

	proc_status_read(pause->peer->pid, tid, &status);
	return proc_status_number(&status, "voluntary_ctxt_switches");
}

/*
 * If it has slept only once more, which is this stop, it is still in the call that we saw. Looking
 * at its registers waits until it is off its CPU, and so until that stop has been counted.
 */
static void restart_call(const struct pause *pause, struct paused_thread *thread)
{
	bool is_same = thread->nr_sleeps >= 0 && cpu_look(thread->tid).place == CPU_IN_CALL &&
		       count_sleeps(pause, thread->tid) == thread->nr_sleeps + 1;

	cpu_restart_call(thread->tid, is_same ? &thread->call : NULL);
	thread->is_returning |= is_same;
	thread->nr_sleeps = -1;
}

/* The signal is delivered, and the thread stops again before it runs the handler. */
static void pass_signal(struct paused_thread *thread, long signal)
{
	if (!thread->is_borrowed)
		ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
	ptrace(thread->is_borrowed ? PTRACE_SYSCALL : PTRACE_CONT, thread->tid, NULL, signal);
}

/*
 * A signal for which a thread has stopped is lost once we have taken the status, if we die before
 * passing it on. So each event is first only looked at. False when there is none.
 */
static bool take_event(struct pause *pause)
{
	siginfo_t info = { 0 }, taken;
	struct paused_thread *thread;
	bool is_signal;

	if (waitid(P_ALL, 0, &info, WAIT_FLAGS | WNOWAIT) || !info.si_pid)
		return false;
	thread = thread_for(pause, info.si_pid);
	is_signal = info.si_code == CLD_TRAPPED && info.si_status < NSIG;
	/* A borrowed thread blocks its signals, so any other would be a fault that we have caused.
	 */
	if (is_signal && (!thread->is_borrowed || info.si_status == SIGSTOP)) {
		pass_signal(thread, info.si_status);
		return true;
	}
	waitid(P_PID, info.si_pid, &taken, WAIT_FLAGS);
	thread->has_faulted |= is_signal;
	if (info.si_code != CLD_TRAPPED)
		thread->state = THREAD_FREE;
	else
		thread->state = info.si_status == AT_CALL ? THREAD_AT_CALL : THREAD_STOPPED;
	if (thread->state == THREAD_STOPPED && !thread->is_borrowed)
		restart_call(pause, thread);
	return true;
}

/* A thread that calls exec takes the number of the main thread, and no event says so. */
static void drop_vanished(struct pause *pause)
{
	for (struct paused_thread *each = pause->threads; each < pause->threads + pause->count;
	     each++)
		if (each->state == THREAD_RUNNING && !each->is_borrowed &&
		    ptrace(PTRACE_INTERRUPT, each->tid, NULL, NULL))
			each->state = THREAD_FREE;
}

static void await_event(struct pause *pause)
{
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	if (!take_event(pause) &&
	    sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = TICK_NS }) < 0)
		drop_vanished(pause);
}

static bool has_running(const struct pause *pause)
{
	for (size_t i = 0; i < pause->count; i++)
		if (pause->threads[i].state == THREAD_RUNNING)
			return true;
	return false;
}

/* Whether there is a thread that we have not seen before. */
static bool list_threads(struct pause *pause)
{
	size_t before = pause->count, count = 0;
	struct thread *threads = NULL;

	process_add_threads(pause->peer->pid, &threads, &count);
	for (size_t i = 0; i < count; i++)
		thread_for(pause, threads[i].tid);
	free(threads);
	return pause->count > before;
}

static void leave_seize(int signal)
{
	(void)signal;
	if (is_seizing)
		siglongjmp(out_of_seize, 1);
}

/*
 * PTRACE_SEIZE waits for a thread that is in exec, which waits until we have reaped the threads
 * that it has ended. Only a jump out of a signal handler ends that wait.
 */
static void set_alarm(double seconds)
{
	struct sigaction action = { .sa_handler = leave_seize,
				    .sa_flags = SA_NODEFER | SA_RESTART };
	long us = (long)(seconds * 1e6);
	struct itimerval timer = { { 0, us ? TICK_NS / 1000 : 0 }, { us / 1000000, us % 1000000 } };
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
	sigprocmask(us ? SIG_UNBLOCK : SIG_BLOCK, &alarm, NULL);
}

static int seize(pid_t tid)
{
	int err;

	if (sigsetjmp(out_of_seize, 0)) {
		is_seizing = false;
		return -ETIMEDOUT;
	}
	is_seizing = true;
	err = (int)hp_sys(ptrace, PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD);
	is_seizing = false;
	return err;
}

static enum refusal why_not_seized(const struct pause *pause, pid_t tid, int err)
{
	struct proc_status status;
	char state;

	if (err == -ETIMEDOUT)
		return REFUSAL_SLOW;
	proc_status_read(pause->peer->pid, tid, &status);
	state = *proc_status_text(&status, "State");
	if (err == -ESRCH || !state || state == 'Z' || state == 'X')
		return REFUSAL_NONE;
	return proc_status_number(&status, "TracerPid") > 0 ? REFUSAL_TRACED : REFUSAL_DENIED;
}

static enum refusal interrupt(struct pause *pause, struct paused_thread *thread)
{
	int err;

	if (HP_BY_ARCH(false, true) && thread->call.number >= 0 &&
	    thread->call.number != SYS_futex) {
		thread->nr_sleeps = count_sleeps(pause, thread->tid);
		thread_call_read(pause->peer->pid, thread->tid, &thread->call);
	}
	err = seize(thread->tid);
	/* This works whenever the thread is ours, also if the alarm came just after the seize. */
	if (ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL))
		return why_not_seized(pause, thread->tid, err);
	thread->state = THREAD_RUNNING;
	return REFUSAL_NONE;
}

/* Threads may start others until they stop, so the list is read again until it stays the same. */
static enum refusal stop_all(struct pause *pause, double deadline)
{
	enum refusal refusal = REFUSAL_NONE;
	size_t next = 0;

	do {
		for (; next < pause->count && !refusal; next++)
			refusal = hp_now_seconds() < deadline ?
					  interrupt(pause, &pause->threads[next]) :
					  REFUSAL_SLOW;
		while (!refusal && has_running(pause) && hp_now_seconds() < deadline)
			await_event(pause);
		if (refusal || has_running(pause))
			return refusal ? refusal : REFUSAL_SLOW;
	} while (list_threads(pause) || next < pause->count);
	return REFUSAL_NONE;
}

enum refusal pause_begin(struct pause *pause, struct peer *peer)
{
	double for_stopping = peer->max_pause * PART_FOR_STOPPING;
	enum refusal refusal;

	*pause = (struct pause){ .peer = peer };
	if (!list_threads(pause))
		return REFUSAL_GONE;
	for (struct paused_thread *each = pause->threads; each < pause->threads + pause->count;
	     each++)
		if (!waits_allow_stop(&peer->waits, (struct thread){ peer->pid, each->tid },
				      &each->call))
			return REFUSAL_TRANSFER;
	set_alarm(for_stopping);
	pause->start = hp_now_seconds();
	refusal = stop_all(pause, pause->start + for_stopping);
	pause->stop_seconds = hp_now_seconds() - pause->start;
	set_alarm(0);
	return refusal;
}

/* If this fails, the thread has been killed, and its end is still to be reaped. */
static void release_stopped(struct pause *pause)
{
	for (struct paused_thread *each = pause->threads; each < pause->threads + pause->count;
	     each++)
		if (each->state == THREAD_STOPPED)
			each->state = ptrace(PTRACE_DETACH, each->tid, NULL, NULL) ?
					      THREAD_RUNNING :
					      THREAD_FREE;
}

/* On arm64, the next pause can restart a call only if the thread waits in it again by then. */
static void await_returns(struct pause *pause, double deadline)
{
	for (struct paused_thread *each = pause->threads; each < pause->threads + pause->count;
	     each++) {
		while (each->is_returning && hp_now_seconds() < deadline) {
			thread_call_read(pause->peer->pid, each->tid, &each->call);
			each->is_returning = each->call.number < 0;
			hp_sys_sleep_us(each->is_returning ? TICK_NS / 1000 : 0);
		}
	}
}

enum refusal pause_end(struct pause *pause)
{
	struct peer *peer = pause->peer;
	bool is_stuck;
	double now;

	release_stopped(pause);
	now = hp_now_seconds();
	if (pause->start > 0 && now - pause->start > peer->longest_pause)
		peer->longest_pause = now - pause->start;
	peer->nr_pauses += pause->start > 0;
	while ((is_stuck = has_running(pause)) && hp_now_seconds() < now + STUCK_SECONDS) {
		await_event(pause);
		release_stopped(pause);
	}
	await_returns(pause, now + RETURN_SECONDS);
	free(pause->threads);
	return is_stuck ? REFUSAL_STUCK : REFUSAL_NONE;
}

bool pause_has_time(const struct pause *pause, double seconds)
{
	return hp_now_seconds() + seconds < pause->start + pause->peer->max_pause * PART_FOR_WORK;
}

/* An event of a thread that we do not know could move the list. None can come while all stand. */
static bool resume(struct pause *pause, struct paused_thread *thread, int request)
{
	double deadline = hp_now_seconds() + STUCK_SECONDS;

	thread->state = THREAD_RUNNING;
	if (ptrace(request, thread->tid, NULL, NULL))
		return false;
	while (thread->state == THREAD_RUNNING && hp_now_seconds() < deadline)
		await_event(pause);
	return thread->state == THREAD_STOPPED || thread->state == THREAD_AT_CALL;
}

bool pause_step(struct pause *pause, struct paused_thread *thread)
{
	/* SIGSTOP and SIGCONT for the process make stops of their own. */
	while (!thread->has_faulted && resume(pause, thread, PTRACE_SYSCALL))
		if (thread->state == THREAD_AT_CALL || !thread->is_borrowed)
			return true;
	return false;
}

bool pause_settle(struct pause *pause, struct paused_thread *thread)
{
	while (thread->state == THREAD_AT_CALL) {
		ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
		resume(pause, thread, PTRACE_CONT);
	}
	return thread->state == THREAD_STOPPED;
}
