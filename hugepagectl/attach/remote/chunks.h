/*
 * Changing a large range in another process would make one long pause. So the range is cut into
 * chunks, and each pause does as many of them as fit its time limit.
 */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_CHUNKS_H
#define HUGEPAGECTL_ATTACH_REMOTE_CHUNKS_H

#include "hugepagectl/attach/remote/inject.h"

/* Checking and unmapping so much takes a few tenths of a millisecond. */
#define MAX_CHUNK_SIZE (8 * HP_HUGE_SIZE)

struct chunks {
	struct hp_span *items; /* in address order */
	size_t count;
};

/* Adds @span, cut into chunks of at most @max_len that end at a multiple of the huge page size. */
void chunks_add(struct chunks *chunks, struct hp_span span, size_t max_len);

struct chunk_work {
	struct chunks chunks;
	int fd; /* passed to the process for each pause, or negative */
	/*
	 * Does one chunk, with all threads stopped. Anything may have changed since the last one.
	 * @remote_fd is the number of @fd in the process, or a negative errno.
	 */
	void (*run)(void *context, struct injector *injector, struct hp_span chunk, long remote_fd);
	void *context;
};

/* The calling thread has no children. We exit between two pauses if remote->parent has ended. */
enum refusal chunks_run(struct remote *remote, const struct chunk_work *work);

/* Makes one pause that changes nothing, to find most refusals before any memory is spent. */
enum refusal chunks_check_process(struct remote *remote);

#endif
