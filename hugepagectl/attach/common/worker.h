/*
 * Each process is changed by a child of ours, the worker. When the worker exits, the kernel
 * detaches every thread that it still traces, and its changes to its own ids and CPUs end with it.
 * If we are killed, the worker first finishes the pause that it is in.
 */
#ifndef HUGEPAGECTL_ATTACH_COMMON_WORKER_H
#define HUGEPAGECTL_ATTACH_COMMON_WORKER_H

#include "hugepagectl/attach/common/changes.h"
#include "hugepagectl/attach/remote/remote.h"

#define DEFAULT_MAX_PAUSE_MS 10

struct work {
	pid_t pid;
	bool with_descendants;
	long max_pause_ms;
	const struct hp_settings *settings; /* for `attach` */
	/* Runs in the worker. */
	enum refusal (*change)(struct remote *remote, const struct hp_settings *settings,
			       struct changes *changes);
	/* Runs here. A descendant that has ended meanwhile is left out. */
	void (*report)(const struct changes *changes, void *context);
	void *context;
};

/* Returns 0, or EXIT_ERROR after a message. */
int work_do(const struct work *work);

#endif
