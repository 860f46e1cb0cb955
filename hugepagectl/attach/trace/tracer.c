#include "hugepagectl/attach/trace/tracer.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "hugepagectl/attach/trace/cpu.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"
#include "libhp/base/sys.h"

/* No signal has this number, so the thread gets none when we die while it is stopped at a call. */
#define AT_CALL (SIGTRAP | 0x80)
#define WAIT_FLAGS (WEXITED | __WALL | __WNOTHREAD)

static sigjmp_buf out_of_seize;
static volatile sig_atomic_t is_seizing;

struct tracee *tracer_find(struct tracer *tracer, pid_t pid, pid_t tid)
{
	size_t index = map_index(&tracer->indexes, "%d", tid);

	if (index == tracer->count)
		*cli_append(tracer->threads, tracer->count) =
			(struct tracee){ .tid = tid,
					 .wait = WAIT_RUNNING,
					 .call.number = CALL_RUNNING,
					 .nr_sleeps = -1 };
	if (pid)
		tracer->threads[index].pid = pid;
	return &tracer->threads[index];
}

void tracer_set_state(struct tracer *tracer, struct tracee *thread, enum tracee_state state)
{
	tracer->nr_running -= thread->state == TRACEE_RUNNING;
	tracer->nr_running += state == TRACEE_RUNNING;
	thread->state = state;
}

void tracer_free(struct tracer *tracer)
{
	free(tracer->threads);
	map_free(&tracer->indexes);
}

static long count_sleeps(const struct tracee *thread)
{
	return thread_count_sleeps((struct thread){ thread->pid, thread->tid }, &(char){ 0 });
}

/*
 * If it has slept only once more, which is this stop, it is still in the call that we saw. Looking
 * at its registers waits until it is off its CPU, and so until that stop has been counted.
 */
static void restart_call(struct tracee *thread)
{
	bool is_same = thread->nr_sleeps >= 0 && cpu_read_view(thread->tid).place == CPU_IN_CALL &&
		       count_sleeps(thread) == thread->nr_sleeps + 1;

	thread->is_restarted |= cpu_restart_call(thread->tid, is_same ? &thread->call : NULL);
	thread->is_returning |= is_same;
	if (thread->nr_sleeps >= 0 && !is_same)
		thread->deadline = 0;
	thread->nr_sleeps = -1;
	if (thread->stopped_at <= 0)
		thread->stopped_at = hp_now_seconds();
}

/* The signal is delivered. A thread that we stop does so again before it runs the handler. */
static void pass_signal(const struct tracer *tracer, const struct tracee *thread, long signal)
{
	if (!thread->makes_our_calls && !tracer->only_follows)
		ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
	ptrace(thread->makes_our_calls ? PTRACE_SYSCALL : PTRACE_CONT, thread->tid, NULL, signal);
}

static void note_end(struct tracer *tracer, struct tracee *thread, const siginfo_t *info)
{
	tracer_set_state(tracer, thread, TRACEE_FREE);
	if (!tracer->child || tracer->child->pid != thread->tid)
		return;
	tracer->child->has_ended = true;
	tracer->child->status =
		info->si_code == CLD_EXITED ? W_EXITCODE(info->si_status, 0) : info->si_status;
}

/*
 * A signal for which a thread has stopped is lost once we have taken the status, if we die before
 * passing it on. So each event is first only looked at.
 */
struct tracee *tracer_take_event(struct tracer *tracer, bool waits)
{
	siginfo_t info = { 0 };
	struct tracee *thread;
	bool is_signal;

	if (TEMP_FAILURE_RETRY(
		    waitid(P_ALL, 0, &info, WAIT_FLAGS | WNOWAIT | (waits ? 0 : WNOHANG))) ||
	    !info.si_pid)
		return NULL;
	thread = tracer_find(tracer, 0, info.si_pid);
	is_signal = info.si_code == CLD_TRAPPED && info.si_status < NSIG;
	/* The thread that makes our calls blocks its signals, so it can only get a fault. */
	if (is_signal && (!thread->makes_our_calls || info.si_status == SIGSTOP)) {
		pass_signal(tracer, thread, info.si_status);
		tracer_set_state(tracer, thread, TRACEE_RUNNING);
		return thread;
	}
	waitid(P_PID, info.si_pid, &(siginfo_t){ 0 }, WAIT_FLAGS | WNOHANG);
	thread->has_faulted |= is_signal;
	thread->stop = info.si_status;
	if (info.si_code != CLD_TRAPPED)
		note_end(tracer, thread, &info);
	else
		tracer_set_state(tracer, thread,
				 thread->stop == AT_CALL ? TRACEE_AT_CALL : TRACEE_STOPPED);
	if (thread->state == TRACEE_STOPPED && !thread->makes_our_calls)
		restart_call(thread);
	return thread;
}

struct tracee *tracer_await_event(struct tracer *tracer)
{
	struct tracee *thread = tracer_take_event(tracer, false);
	sigset_t child = SIGNALS(SIGCHLD);

	if (thread || signals_wait(&child, TRACER_TICK_US / 1e6, NULL))
		return thread;
	/* A thread that calls exec takes the id of the main thread, and no event says so. */
	for (thread = tracer->threads; thread < tracer->threads + tracer->count; thread++)
		if (thread->state == TRACEE_RUNNING && !thread->makes_our_calls &&
		    ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL))
			tracer_set_state(tracer, thread, TRACEE_FREE);
	return NULL;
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
void tracer_set_alarm(double seconds)
{
	struct sigaction action = { .sa_handler = leave_seize,
				    .sa_flags = SA_NODEFER | SA_RESTART };
	long us = (long)(seconds * 1e6);
	struct itimerval timer = { { 0, us ? TRACER_TICK_US : 0 }, { us / 1000000, us % 1000000 } };
	sigset_t alarm = SIGNALS(SIGALRM);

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

int tracer_interrupt(struct tracer *tracer, struct tracee *thread)
{
	int err;

	/* Only arm64 needs these for every restart. */
	if (HP_BY_ARCH(false, true) && thread->call.number >= 0 &&
	    thread->call.number != SYS_futex) {
		long before = thread->nr_sleeps;

		thread->nr_sleeps = count_sleeps(thread);
		thread->deadline = thread->nr_sleeps == before ? thread->deadline : 0;
		thread_call_read(thread->pid, thread->tid, &thread->call);
	}
	err = seize(thread->tid);
	/* This works whenever the thread is ours, also if the alarm came just after the seize. */
	if (ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL))
		return err ? err : -ESRCH;
	tracer_set_state(tracer, thread, TRACEE_RUNNING);
	return 0;
}

/* If this fails, the thread has been killed, and its end is still to be reaped. */
void tracer_release(struct tracer *tracer, struct tracee *thread)
{
	bool is_traced = ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);

	tracer_set_state(tracer, thread, is_traced ? TRACEE_RUNNING : TRACEE_FREE);
}

void tracer_run_in_thread(void *(*work)(void *context), void *context)
{
	pthread_t thread;

	if (!pthread_create(&thread, NULL, work, context))
		pthread_join(thread, NULL);
}
