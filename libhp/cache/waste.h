/*
 * Avoiding copies for processes that end too soon to gain from them.
 *
 * Huge pages save about 1/30 of the run time, so a process must run 30 times as long as its copy
 * took before it gains anything. A server does; each compile in a loop of small ones does not. Only
 * earlier runs can tell which kind this process is. So each program has a short history of its
 * copies. Nothing runs at exit: the next process that wants a copy checks whether the earlier ones
 * have ended already. If so, the time for their copies was wasted.
 *
 * When 100 ms are wasted, copying stops, but only for commands that have all the arguments that
 * those short runs had in common. So `node lint.js FILE` in a loop does not affect `node
 * server.js`. Copying starts again when the short runs stop, and after half a minute in any case.
 *
 * An image in the job's cache serves the whole job. So for those, a run is a job, and its arguments
 * are those of the job's first process. A job that has lasted 2 seconds always gets its images.
 *
 * The history is only a hint. Processes update it without a lock, and may lose each other's
 * entries. The first two functions need the lock.
 */
#ifndef HP_CACHE_WASTE_H
#define HP_CACHE_WASTE_H

#include "libhp/settings/settings.h"

/* In the user's directory under HP_HISTORY_MOUNT. */
#define HP_HISTORY_FILE "history-1"
#define HP_HISTORY_SIZE 65536
/* A descriptor or a negative number. */
int hp_history_open(void);

struct hp_copy {
	uint64_t segment;	  /* names it; 0 for a copy that is always made, and not counted */
	const struct hp_job *job; /* if the copy is for the whole job; else NULL */
	int64_t began_us;
};

/* Whether this process may make @copy. If so, call the second when the copying has ended. */
bool hp_waste_begin(struct hp_copy *copy);
void hp_waste_end(const struct hp_copy *copy);

/* Removes this user's history. */
void hp_waste_forget(void);

#endif
