#include "hugepagectl/attach/remote/pause.h"

#include <string.h>
#include <sys/ptrace.h>

#include "hugepagectl/attach/remote/timers.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"
#include "libhp/base/sys.h"

/* Of the longest pause allowed. The rest is for resuming the threads, and for a busy host. */
#define FRACTION_FOR_STOPPING 0.3
#define FRACTION_FOR_WORK 0.3

#define STUCK_SECONDS 5	   /* the longest that we wait for a thread to stop */
#define RETURN_SECONDS 0.1 /* and for it to wait in a restarted call again */

/* Whether there is a thread that we have not seen before. */
static bool list_threads(struct pause *pause)
{
	size_t before = pause->tracer.count, count = 0;
	struct thread *threads = NULL;

	process_add_threads(pause->remote->pid, &threads, &count);
	for (size_t i = 0; i < count; i++)
		tracer_find(&pause->tracer, threads[i].pid, threads[i].tid);
	free(threads);
	return pause->tracer.count > before;
}

static enum refusal interrupt(struct pause *pause, struct tracee *thread)
{
	int err = tracer_interrupt(&pause->tracer, thread);
	struct proc_status status;

	if (!err || err == -ESRCH || err == -ETIMEDOUT)
		return err == -ETIMEDOUT ? REFUSAL_SLOW : REFUSAL_NONE;
	proc_status_read(pause->remote->pid, thread->tid, &status);
	/* It has ended. The empty string matches too. */
	if (strchr("ZX", *proc_status_text(&status, "State")))
		return REFUSAL_NONE;
	return proc_status_number(&status, "TracerPid") > 0 ? REFUSAL_TRACED : REFUSAL_DENIED;
}

static enum refusal interrupt_from(struct pause *pause, size_t first, double deadline)
{
	enum refusal refusal = REFUSAL_NONE;

	for (enum wait_kind kind = WAIT_TIMED; kind <= WAIT_RESUMES; kind++)
		for (size_t i = pause->tracer.count; i > first && !refusal; i--)
			if (pause->tracer.threads[i - 1].wait == kind)
				refusal = hp_now_seconds() < deadline ?
						  interrupt(pause, &pause->tracer.threads[i - 1]) :
						  REFUSAL_SLOW;
	return refusal;
}

/* Threads may start others until they stop, so the list is read again until it stays the same. */
static enum refusal stop_all(struct pause *pause, double deadline)
{
	size_t next = 0;

	do {
		enum refusal refusal = interrupt_from(pause, next, deadline);

		next = pause->tracer.count;
		while (!refusal && pause->tracer.nr_running && hp_now_seconds() < deadline)
			tracer_await_event(&pause->tracer);
		if (refusal || pause->tracer.nr_running)
			return refusal ? refusal : REFUSAL_SLOW;
	} while (list_threads(pause) || next < pause->tracer.count);
	return REFUSAL_NONE;
}

enum refusal pause_begin(struct pause *pause, struct remote *remote)
{
	double for_stopping = remote->max_pause * FRACTION_FOR_STOPPING;
	enum refusal refusal;

	*pause = (struct pause){ .remote = remote };
	if (!list_threads(pause))
		return REFUSAL_GONE;
	for (struct tracee *each = pause->tracer.threads;
	     each < pause->tracer.threads + pause->tracer.count; each++) {
		each->wait = waits_look(&remote->waits, (struct thread){ remote->pid, each->tid },
					&each->call);
		refusal = each->wait == WAIT_UNSAFE ? REFUSAL_TRANSFER :
						      timers_check_stop(remote, each);
		if (refusal)
			return refusal;
	}
	tracer_set_alarm(for_stopping);
	pause->start = hp_now_seconds();
	refusal = stop_all(pause, pause->start + for_stopping);
	tracer_set_alarm(0);
	return refusal;
}

static void release_stopped(struct pause *pause)
{
	for (enum wait_kind kind = WAIT_RESUMES; kind >= WAIT_TIMED; kind--) {
		for (struct tracee *each = pause->tracer.threads;
		     each < pause->tracer.threads + pause->tracer.count; each++) {
			if (each->state == TRACEE_STOPPED && each->wait == kind) {
				timers_adjust(pause->remote, each);
				tracer_release(&pause->tracer, each);
			}
		}
	}
}

/* On arm64, the next pause can restart a call only if the thread waits in it again by then. */
static void await_returns(struct pause *pause, double deadline)
{
	for (struct tracee *each = pause->tracer.threads;
	     each < pause->tracer.threads + pause->tracer.count; each++) {
		while (HP_BY_ARCH(false, each->is_returning) && hp_now_seconds() < deadline) {
			thread_call_read(pause->remote->pid, each->tid, &each->call);
			each->is_returning = each->call.number < 0;
			hp_sys_sleep_us(each->is_returning ? TRACER_TICK_US : 0);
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
	while (pause->tracer.nr_running && hp_now_seconds() < now + STUCK_SECONDS) {
		tracer_await_event(&pause->tracer);
		release_stopped(pause);
	}
	await_returns(pause, now + RETURN_SECONDS);
	tracer_free(&pause->tracer);
	return pause->tracer.nr_running ? REFUSAL_STUCK : REFUSAL_NONE;
}

bool pause_has_time(const struct pause *pause, double seconds)
{
	return hp_now_seconds() + seconds <
	       pause->start + pause->remote->max_pause * FRACTION_FOR_WORK;
}

/* @thread stays valid: the list grows only with new threads, and stopped ones start none. */
static bool resume(struct pause *pause, struct tracee *thread, int request)
{
	double deadline = hp_now_seconds() + STUCK_SECONDS;

	tracer_set_state(&pause->tracer, thread, TRACEE_RUNNING);
	if (ptrace(request, thread->tid, NULL, NULL))
		return false;
	while (thread->state == TRACEE_RUNNING && hp_now_seconds() < deadline)
		tracer_await_event(&pause->tracer);
	return thread->state == TRACEE_STOPPED || thread->state == TRACEE_AT_CALL;
}

bool pause_run_to_call(struct pause *pause, struct tracee *thread)
{
	/* SIGSTOP and SIGCONT for the process make stops of their own. */
	while (!thread->has_faulted && resume(pause, thread, PTRACE_SYSCALL))
		if (thread->state == TRACEE_AT_CALL || !thread->makes_our_calls)
			return true;
	return false;
}

bool pause_leave_call(struct pause *pause, struct tracee *thread)
{
	while (thread->state == TRACEE_AT_CALL) {
		ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
		resume(pause, thread, PTRACE_CONT);
	}
	return thread->state == TRACEE_STOPPED;
}
