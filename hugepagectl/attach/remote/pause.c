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

/* Of the longest pause allowed. The rest is for resuming the threads, and for a busy host. */
#define FRACTION_FOR_STOPPING 0.3
#define FRACTION_FOR_WORK 0.3

#define STUCK_SECONDS 5	   /* the longest that we wait for a thread to stop */
#define RETURN_SECONDS 0.1 /* and for it to wait in a restarted call again */
#define TICK_NS 1000000
/* No signal has this number, so the thread gets none when we die while it is stopped at a call. */
#define AT_CALL (SIGTRAP | 0x80)
#define WAIT_FLAGS (WEXITED | WNOHANG | __WALL | __WNOTHREAD)

static sigjmp_buf out_of_seize;
static volatile sig_atomic_t is_seizing;

static struct paused_thread *thread_for(struct pause *pause, pid_t tid)
{
	size_t index = map_index(&pause->indexes, "%d", tid);

	if (index == pause->count)
		*cli_append(pause->threads, pause->count) =
			(struct paused_thread){ .tid = tid, .wait = WAIT_RUNNING, .nr_sleeps = -1 };
	return &pause->threads[index];
}

static void set_state(struct pause *pause, struct paused_thread *thread, enum thread_state state)
{
	pause->nr_running -= thread->state == THREAD_RUNNING;
	pause->nr_running += state == THREAD_RUNNING;
	thread->state = state;
}

static long count_sleeps(const struct pause *pause, pid_t tid)
{
	struct proc_status status;

	proc_status_read(pause->remote->pid, tid, &status);
	return proc_status_number(&status, "voluntary_ctxt_switches");
}

/*
 * If it has slept only once more, which is this stop, it is still in the call that we saw. Looking
 * at its registers waits until it is off its CPU, and so until that stop has been counted.
 */
static void restart_call(const struct pause *pause, struct paused_thread *thread)
{
	bool is_same = thread->nr_sleeps >= 0 && cpu_read_view(thread->tid).place == CPU_IN_CALL &&
		       count_sleeps(pause, thread->tid) == thread->nr_sleeps + 1;

	cpu_restart_call(thread->tid, is_same ? &thread->call : NULL);
	thread->is_returning |= is_same;
	thread->nr_sleeps = -1;
}

/* The signal is delivered, and the thread stops again before it runs the handler. */
static void pass_signal(struct paused_thread *thread, long signal)
{
	if (!thread->makes_our_calls)
		ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
	ptrace(thread->makes_our_calls ? PTRACE_SYSCALL : PTRACE_CONT, thread->tid, NULL, signal);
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
	/* The thread that makes our calls blocks its signals, so it can only get a fault. */
	if (is_signal && (!thread->makes_our_calls || info.si_status == SIGSTOP)) {
		pass_signal(thread, info.si_status);
		return true;
	}
	waitid(P_PID, info.si_pid, &taken, WAIT_FLAGS);
	thread->has_faulted |= is_signal;
	if (info.si_code != CLD_TRAPPED)
		set_state(pause, thread, THREAD_FREE);
	else
		set_state(pause, thread,
			  info.si_status == AT_CALL ? THREAD_AT_CALL : THREAD_STOPPED);
	if (thread->state == THREAD_STOPPED && !thread->makes_our_calls)
		restart_call(pause, thread);
	return true;
}

/* A thread that calls exec takes the id of the main thread, and no event says so. */
static void drop_vanished(struct pause *pause)
{
	for (struct paused_thread *each = pause->threads; each < pause->threads + pause->count;
	     each++)
		if (each->state == THREAD_RUNNING && !each->makes_our_calls &&
		    ptrace(PTRACE_INTERRUPT, each->tid, NULL, NULL))
			set_state(pause, each, THREAD_FREE);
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

/* Whether there is a thread that we have not seen before. */
static bool list_threads(struct pause *pause)
{
	size_t before = pause->count, count = 0;
	struct thread *threads = NULL;

	process_add_threads(pause->remote->pid, &threads, &count);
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
	proc_status_read(pause->remote->pid, tid, &status);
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
		thread_call_read(pause->remote->pid, thread->tid, &thread->call);
	}
	err = seize(thread->tid);
	/* This works whenever the thread is ours, also if the alarm came just after the seize. */
	if (ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL))
		return why_not_seized(pause, thread->tid, err);
	set_state(pause, thread, THREAD_RUNNING);
	return REFUSAL_NONE;
}

static enum refusal interrupt_from(struct pause *pause, size_t first, double deadline)
{
	enum refusal refusal = REFUSAL_NONE;

	for (enum wait_kind kind = WAIT_NEEDS_RESTART; kind <= WAIT_RESUMES; kind++)
		for (size_t i = pause->count; i > first && !refusal; i--)
			if (pause->threads[i - 1].wait == kind)
				refusal = hp_now_seconds() < deadline ?
						  interrupt(pause, &pause->threads[i - 1]) :
						  REFUSAL_SLOW;
	return refusal;
}

/* Threads may start others until they stop, so the list is read again until it stays the same. */
static enum refusal stop_all(struct pause *pause, double deadline)
{
	size_t next = 0;

	do {
		enum refusal refusal = interrupt_from(pause, next, deadline);

		next = pause->count;
		while (!refusal && pause->nr_running && hp_now_seconds() < deadline)
			await_event(pause);
		if (refusal || pause->nr_running)
			return refusal ? refusal : REFUSAL_SLOW;
	} while (list_threads(pause) || next < pause->count);
	return REFUSAL_NONE;
}

enum refusal pause_begin(struct pause *pause, struct remote *remote)
{
	double for_stopping = remote->max_pause * FRACTION_FOR_STOPPING;
	enum refusal refusal;

	*pause = (struct pause){ .remote = remote };
	if (!list_threads(pause))
		return REFUSAL_GONE;
	for (struct paused_thread *each = pause->threads; each < pause->threads + pause->count;
	     each++) {
		each->wait = waits_look(&remote->waits, (struct thread){ remote->pid, each->tid },
					&each->call);
		if (each->wait == WAIT_UNSAFE)
			return REFUSAL_TRANSFER;
	}
	set_alarm(for_stopping);
	pause->start = hp_now_seconds();
	refusal = stop_all(pause, pause->start + for_stopping);
	set_alarm(0);
	return refusal;
}

/* If this fails, the thread has been killed, and its end is still to be reaped. */
static void release(struct pause *pause, struct paused_thread *thread)
{
	bool is_traced = ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);

	set_state(pause, thread, is_traced ? THREAD_RUNNING : THREAD_FREE);
}

static void release_stopped(struct pause *pause)
{
	for (enum wait_kind kind = WAIT_RESUMES; kind >= WAIT_NEEDS_RESTART; kind--)
		for (size_t i = 0; i < pause->count; i++)
			if (pause->threads[i].state == THREAD_STOPPED &&
			    pause->threads[i].wait == kind)
				release(pause, &pause->threads[i]);
}

/* On arm64, the next pause can restart a call only if the thread waits in it again by then. */
static void await_returns(struct pause *pause, double deadline)
{
	for (struct paused_thread *each = pause->threads; each < pause->threads + pause->count;
	     each++) {
		while (each->is_returning && hp_now_seconds() < deadline) {
			thread_call_read(pause->remote->pid, each->tid, &each->call);
			each->is_returning = each->call.number < 0;
			hp_sys_sleep_us(each->is_returning ? TICK_NS / 1000 : 0);
		}
	}
}

enum refusal pause_end(struct pause *pause)
{
	struct remote *remote = pause->remote;
	double now;

	release_stopped(pause);
	now = hp_now_seconds();
	if (pause->start > 0 && now - pause->start > remote->longest_pause)
		remote->longest_pause = now - pause->start;
	remote->nr_pauses += pause->start > 0;
	while (pause->nr_running && hp_now_seconds() < now + STUCK_SECONDS) {
		await_event(pause);
		release_stopped(pause);
	}
	await_returns(pause, now + RETURN_SECONDS);
	free(pause->threads);
	map_free(&pause->indexes);
	return pause->nr_running ? REFUSAL_STUCK : REFUSAL_NONE;
}

bool pause_has_time(const struct pause *pause, double seconds)
{
	return hp_now_seconds() + seconds <
	       pause->start + pause->remote->max_pause * FRACTION_FOR_WORK;
}

/* @thread stays valid: the list grows only with new threads, and stopped ones start none. */
static bool resume(struct pause *pause, struct paused_thread *thread, int request)
{
	double deadline = hp_now_seconds() + STUCK_SECONDS;

	set_state(pause, thread, THREAD_RUNNING);
	if (ptrace(request, thread->tid, NULL, NULL))
		return false;
	while (thread->state == THREAD_RUNNING && hp_now_seconds() < deadline)
		await_event(pause);
	return thread->state == THREAD_STOPPED || thread->state == THREAD_AT_CALL;
}

bool pause_run_to_call(struct pause *pause, struct paused_thread *thread)
{
	/* SIGSTOP and SIGCONT for the process make stops of their own. */
	while (!thread->has_faulted && resume(pause, thread, PTRACE_SYSCALL))
		if (thread->state == THREAD_AT_CALL || !thread->makes_our_calls)
			return true;
	return false;
}

bool pause_leave_call(struct pause *pause, struct paused_thread *thread)
{
	while (thread->state == THREAD_AT_CALL) {
		ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
		resume(pause, thread, PTRACE_CONT);
	}
	return thread->state == THREAD_STOPPED;
}
