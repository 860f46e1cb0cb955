/*
 * A private copy takes about as long as its process could gain in a second. That is right for a
 * server and wrong for a compiler, and only the earlier processes can tell which this one is.
 *
 * So a memo names one process that has made a copy: the witness. If the next to want a copy finds
 * that the witness has ended within moments, that counts as one brief copy, and it becomes the
 * witness itself. After several brief copies in a row there are none for a while. Processes that
 * start together and stay are never counted, however many they are.
 */
#ifndef HP_CACHE_COPIES_H
#define HP_CACHE_COPIES_H

#include "libhp/cache/memo.h"

struct hp_copies {
	struct hp_memo memo; /* as it is to be if this process makes a copy */
	bool is_changed;
	bool has_own_dir;
};

/* @segment names it, and @cache is the cache directory, or negative without one. */
bool hp_copies_pause(int cache, uint64_t segment);

/* Whether this process may make a copy. Whatever the answer, end with hp_copies_end(). */
bool hp_copies_begin(struct hp_copies *copies, int cache, uint64_t segment);
void hp_copies_end(const struct hp_copies *copies, bool has_copied);

#endif
