/*
 * A pause stops every thread of a process. Otherwise one of them could unload or patch a library
 * between our check of its pages and the swap, or close the descriptor that the swap uses.
 *
 * A signal for a stopped thread can wake one that is not traced (see proc/waits.h). So the threads
 * whose calls would fail from that are stopped first, and let go last. Among threads of one kind,
 * the main thread, which signals from outside are meant for, is stopped last.
 *
 * The caller is in tracer_run_in_thread(). All threads of its process have all signals blocked.
 */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_PAUSE_H
#define HUGEPAGECTL_ATTACH_REMOTE_PAUSE_H

#include "hugepagectl/attach/remote/remote.h"
#include "hugepagectl/attach/trace/tracer.h"

struct pause {
	struct remote *remote;
	struct tracer tracer;
	double start; /* 0 until the first thread is told to stop */
};

/* Call pause_end() in any case. */
enum refusal pause_begin(struct pause *pause, struct remote *remote);
/* REFUSAL_STUCK when a thread has still not stopped. */
enum refusal pause_end(struct pause *pause);

/* Whether work of @seconds still fits the pause. */
bool pause_has_time(const struct pause *pause, double seconds);

/* Lets a stopped thread run to its next stop at a system call. False when it does not get there. */
bool pause_run_to_call(struct pause *pause, struct tracee *thread);
/* Takes it from such a stop to a PTRACE_INTERRUPT stop, as at the start of the pause. */
bool pause_leave_call(struct pause *pause, struct tracee *thread);

#endif
