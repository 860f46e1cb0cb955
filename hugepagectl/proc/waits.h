/*
 * Whether ptrace may stop a thread just now. To a system call that waits, a stop is like a signal:
 * one that has done a part of its work returns with just that part. So a thread is stopped only in
 * calls that are known to resume with the same result.
 *
 * A thread that runs may begin any call at the next moment. So for a while after it was seen in an
 * unsafe wait, as when it streams data, it is not stopped while it runs either.
 */
#ifndef HUGEPAGECTL_PROC_WAITS_H
#define HUGEPAGECTL_PROC_WAITS_H

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/map.h"

/* Starts as zeros. Free it with map_free(). */
struct waits {
	struct map unsafe_until; /* in milliseconds, by thread */
};

/* Whether @thread may be stopped now. Fills @call. */
bool waits_allow_stop(struct waits *waits, struct thread thread, struct thread_call *call);

/* The same for a thread that is known to run. Reads nothing from /proc. */
bool waits_allow_running(struct waits *waits, struct thread thread);

/* Before the first stop: while any of @threads runs, looks at them all for a few milliseconds. */
void waits_watch(struct waits *waits, const struct thread *threads, size_t count);

#endif
