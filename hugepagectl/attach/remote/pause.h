/*
 * A pause stops every thread of a process. Otherwise one of them could unload or patch a library
 * between our check of its pages and the swap, or close the descriptor that the swap uses.
 *
 * A signal for a stopped thread can wake one that is not traced (see proc/waits.h). So the threads
 * whose calls would fail from that are stopped first, and let go last. Among threads of one kind,
 * the main thread, which signals from outside are meant for, is stopped last.
 *
 * The calling thread is the only tracer, and has no children. All threads of its process have all
 * signals blocked. If it ends or is killed, the kernel lets the stopped threads go on.
 */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_PAUSE_H
#define HUGEPAGECTL_ATTACH_REMOTE_PAUSE_H

#include "hugepagectl/attach/remote/remote.h"

enum thread_state {
	THREAD_FREE, /* not traced, or ended */
	THREAD_RUNNING,
	THREAD_STOPPED,
	THREAD_AT_CALL /* stopped on its way into a system call, or out of it */
};

struct paused_thread {
	pid_t tid;
	enum thread_state state;
	enum wait_kind wait; /* just before the pause */
	bool makes_our_calls, has_faulted;
	/* Only arm64 needs these, to restart a call that the stop has made fail with EINTR. */
	struct thread_call call; /* in which it waited */
	long nr_sleeps;	   /* its voluntary context switches before that; negative if not read */
	bool is_returning; /* restarted, and not yet seen in that call again */
};

struct pause {
	struct remote *remote;
	struct paused_thread *threads;
	size_t count, nr_running;
	struct map indexes; /* in threads, by thread id */
	double start;	    /* 0 until the first thread is told to stop */
};

/* Call pause_end() in any case. */
enum refusal pause_begin(struct pause *pause, struct remote *remote);
/* REFUSAL_STUCK when a thread has still not stopped. It stays traced until we exit. */
enum refusal pause_end(struct pause *pause);

/* Whether work of @seconds still fits the pause. */
bool pause_has_time(const struct pause *pause, double seconds);

/* Lets a stopped thread run to its next stop at a system call. False when it does not get there. */
bool pause_run_to_call(struct pause *pause, struct paused_thread *thread);
/* Takes it from such a stop to a PTRACE_INTERRUPT stop, as at the start of the pause. */
bool pause_leave_call(struct pause *pause, struct paused_thread *thread);

#endif
