/* Work in another process, in as many short pauses as it takes. */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_ERRAND_H
#define HUGEPAGECTL_ATTACH_REMOTE_ERRAND_H

#include "hugepagectl/attach/remote/inject.h"

struct errand {
	const struct hp_span *steps; /* in address order; each must fit a pause */
	size_t nr_steps;
	int fd; /* lent to the process, or negative */
	/*
	 * Does one step, with all threads stopped. Anything may have changed since the last one.
	 * @lent is the number of @fd in the process, or a negative errno.
	 */
	void (*run)(void *context, struct injector *injector, struct hp_span step, long lent);
	void *context;
};

/* The caller has no children. It ends here when its parent has ended. */
enum refusal errand_run(struct peer *peer, const struct errand *errand);

/* One pause that changes nothing, to find most refusals before any memory is spent. */
enum refusal errand_rehearse(struct peer *peer);

#endif
