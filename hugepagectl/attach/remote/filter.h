/* Whether a thread's seccomp filters allow a call. We never switch a filter off. */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_FILTER_H
#define HUGEPAGECTL_ATTACH_REMOTE_FILTER_H

#include <linux/filter.h>

#include "hugepagectl/attach/remote/refusal.h"
#include "hugepagectl/proc/process_state.h"

struct filters {
	struct sock_fprog *items;
	size_t count;
	bool are_ours; /* we may not read them, but we run under the same ones */
};

/* Of the stopped thread @tid of @pid, which has @status. Call filters_free() in any case. */
enum refusal filters_read(struct filters *filters, pid_t pid, pid_t tid,
			  const struct proc_status *status);
void filters_free(struct filters *filters);

/* @after is the address of the instruction that follows the call. */
bool filters_allow(const struct filters *filters, long number, const long args[6], uintptr_t after);

#endif
