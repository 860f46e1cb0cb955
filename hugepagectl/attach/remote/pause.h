/*
 * A pause stops every thread of a process. Otherwise one of them could unload or patch a library
 * between our check of its pages and the swap, or close the descriptor that the swap uses.
 *
 * The caller is the only tracer, has no children, and has all signals blocked. If it is killed, the
 * kernel lets the threads go on.
 */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_PAUSE_H
#define HUGEPAGECTL_ATTACH_REMOTE_PAUSE_H

#include "hugepagectl/attach/remote/peer.h"

enum thread_state {
	THREAD_FREE, /* not traced, or ended */
	THREAD_RUNNING,
	THREAD_STOPPED,
	THREAD_AT_CALL /* stopped on its way into a system call, or out of it */
};

struct paused_thread {
	pid_t tid;
	enum thread_state state;
	bool is_borrowed, has_faulted;
	struct thread_call call; /* in which it waited; needed only on arm64 */
	long nr_sleeps;		 /* before that was read; negative when it was not */
	bool is_returning;	 /* to that call */
};

struct pause {
	struct peer *peer;
	struct paused_thread *threads;
	size_t count;
	double start, stop_seconds;
};

/* Call pause_end() in any case. */
enum refusal pause_begin(struct pause *pause, struct peer *peer);
/* REFUSAL_STUCK when a thread has not stopped even now. Only our exit frees that one. */
enum refusal pause_end(struct pause *pause);

/* Whether work of @seconds still fits the pause. */
bool pause_has_time(const struct pause *pause, double seconds);

/* Lets a stopped thread run to its next stop at a system call. False when it does not get there. */
bool pause_step(struct pause *pause, struct paused_thread *thread);
/* From there, to a stop like the first one. */
bool pause_settle(struct pause *pause, struct paused_thread *thread);

#endif
