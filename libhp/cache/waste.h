/*
 * Keeping copies from processes that end too soon to gain from them.
 *
 * A copy takes about as long as its process gains in 30 times that time. That is right for a server
 * and wrong for a loop of small compiles, and only the earlier runs can tell which this one is. So
 * each program has a short history of its copies. Nothing runs at exit: the next process that wants
 * a copy finds out whether the last ones are gone already. If so, their time was wasted.
 *
 * When 250 ms are wasted, copying stops, but only for commands that have every argument which all
 * those short runs had. So `node lint.js FILE` in a loop does not affect `node server.js`. It
 * starts again when the short runs stop coming, and after half a minute in any case.
 *
 * The history is only advice. Processes update it without a lock, and may lose each other's
 * entries. The first two functions need the remap lock.
 */
#ifndef HP_CACHE_WASTE_H
#define HP_CACHE_WASTE_H

#include <stdbool.h>
#include <stdint.h>

/* In the user's directory under HP_HISTORY_MOUNT. It never grows beyond 64 KiB. */
#define HP_HISTORY_FILE "history-1"

struct hp_copy {
	uint64_t segment; /* names it; 0 for a copy that is always made, and not counted */
	int64_t began_us;
};

/* Whether this process may make @copy. If so, call the second when the copying has ended. */
bool hp_waste_begin(struct hp_copy *copy);
void hp_waste_end(const struct hp_copy *copy);

/* Removes this user's history. */
void hp_waste_forget(void);

#endif
