/*
 * Whether ptrace may stop a thread just now. To a system call that waits, a stop is like a signal:
 * one that has done a part of its work returns with just that part. So a thread is stopped only in
 * calls that are known to resume with the same result.
 *
 * A thread that runs may begin any call at the next moment. So for a while after it was seen in an
 * unsafe wait, as when it streams data, it is not stopped while it runs either.
 *
 * Tracing one thread can also wake another. The kernel drops an ignored signal, such as SIGCHLD,
 * unless the thread that it is meant for is traced. While that one is stopped, any other thread may
 * get the signal in its place. If that other thread is not traced, we cannot restart its call.
 */
#ifndef HUGEPAGECTL_PROC_WAITS_H
#define HUGEPAGECTL_PROC_WAITS_H

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/map.h"

/* What a stop or an ignored signal does to a thread, from the worst to the best. */
enum wait_kind {
	WAIT_UNSAFE,	    /* its call may return a part: it must not be stopped */
	WAIT_TIMED,	    /* as WAIT_NEEDS_RESTART, and a restart begins its timeout again */
	WAIT_MAY_BE_TIMED,  /* on a socket that we may not ask, as in Docker */
	WAIT_NEEDS_RESTART, /* its call fails with EINTR, unless a tracer restarts it */
	WAIT_RUNNING,	    /* it may begin any call */
	WAIT_RESUMES	    /* the kernel restarts its call */
};

/* What threads were seen to do. Starts as zeros. */
struct waits {
	struct map counts_until;  /* in milliseconds, by thread and what it was seen to do */
	struct map timed_sockets; /* by thread: a WAIT_MAY_BE_TIMED has turned out to be timed */
};

void waits_free(struct waits *waits);

/* Looks at @thread now. Fills @call. */
enum wait_kind waits_look(struct waits *waits, struct thread thread, struct thread_call *call);

/* The timeout of epoll_wait() or epoll_pwait(), which is negative for none; 0 for other calls. */
int waits_timeout_ms(const struct thread_call *call);
/* For the other calls that fail with EINTR: which argument points to the timeout; or 0. */
int waits_timeout_index(const struct thread_call *call);

/* As waits_look() for a thread that is known to run: the worst recent wait. Reads nothing. */
enum wait_kind waits_recall(struct waits *waits, struct thread thread);

/*
 * Whether a child of @thread could end the wait of another thread, while only @thread is stopped.
 * The others of its process must be among @threads.
 */
bool waits_may_end_by_child(struct waits *waits, struct thread thread, const struct thread *threads,
			    size_t count);

/* Before the first stop: while any of @threads runs, looks at them all for a few milliseconds. */
void waits_watch(struct waits *waits, const struct thread *threads, size_t count);

#endif
