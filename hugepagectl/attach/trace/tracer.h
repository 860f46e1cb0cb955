/*
 * Stopping threads with ptrace, and letting them go on, so that they notice nothing: no signal is
 * lost, and a call that the stop has ended begins again.
 *
 * The calling thread is the tracer, and has SIGCHLD blocked. If it ends or is killed, the kernel
 * lets the stopped threads go on.
 */
#ifndef HUGEPAGECTL_ATTACH_TRACE_TRACER_H
#define HUGEPAGECTL_ATTACH_TRACE_TRACER_H

#include "hugepagectl/proc/waits.h"
#include "hugepagectl/spawn/child.h"

#define TRACER_TICK_US 1000

enum tracee_state {
	TRACEE_FREE, /* not traced, or ended */
	TRACEE_RUNNING,
	TRACEE_STOPPED,
	TRACEE_AT_CALL /* stopped on its way into a system call, or out of it */
};

struct tracee {
	pid_t pid, tid; /* the first is 0 for one that only an event has told us of */
	enum tracee_state state;
	int stop;	     /* the last one's signal, with its PTRACE_EVENT in the next byte */
	enum wait_kind wait; /* just before a pause */
	bool makes_our_calls, has_faulted;
	/* To restart a call that the stop has made fail with EINTR: */
	struct thread_call call; /* in which it waited */
	long nr_sleeps;	 /* its voluntary context switches before that; negative if not read */
	double deadline; /* of that call, if it is to go on only until then; else 0 */
	double stopped_at;
	bool is_restarted;
	bool is_returning; /* restarted, and not yet seen in that call again */
};

/* Starts as zeros. */
struct tracer {
	struct tracee *threads;
	size_t count, nr_running;
	struct map indexes;  /* in threads, by thread id */
	struct child *child; /* the calling thread's only one, or NULL; the tracer reaps it */
	bool only_follows;   /* we wait for events of the threads, and never stop one ourselves */
};

/* Adds it if it is new. The pointer lasts until the next one is added. */
struct tracee *tracer_find(struct tracer *tracer, pid_t pid, pid_t tid);
void tracer_set_state(struct tracer *tracer, struct tracee *thread, enum tracee_state state);
void tracer_free(struct tracer *tracer);

/* Attaches to @thread, and tells it to stop. 0 or a negative errno. */
int tracer_interrupt(struct tracer *tracer, struct tracee *thread);
/* After so many @seconds, tracer_interrupt() gives -ETIMEDOUT and does not wait. 0 is never. */
void tracer_set_alarm(double seconds);

/* Takes one event, and returns its thread. NULL if there is none, or with @waits will be none. */
struct tracee *tracer_take_event(struct tracer *tracer, bool waits);
/* The same, but it returns NULL only after a tick, or at the next sign of an event. */
struct tracee *tracer_await_event(struct tracer *tracer);

/* Detaches from a stopped thread. */
void tracer_release(struct tracer *tracer, struct tracee *thread);

/* Runs @work in a thread of its own, whose end lets go of all that it still traces. */
void tracer_run_in_thread(void *(*work)(void *context), void *context);

#endif
