/*
 * Making room in a cache, in time that does not depend on how many images it has.
 *
 * That needs their total size. hugetlbfs has no small files to keep it in, so it is kept in the
 * directory's mtime, as a time before 1970: the tally. Whoever adds or removes a file without
 * knowing of the tally thereby sets the mtime to today, and the next filler counts again.
 */
#ifndef HP_CACHE_ROOM_H
#define HP_CACHE_ROOM_H

#include "libhp/cache/cache.h"

struct hp_tally {
	int dir;
	bool has_lock;	  /* only the holder of the directory's lock keeps the tally */
	long nr_pages;	  /* negative when it has to be counted again */
	int64_t position; /* where the search for unused images goes on */
};

/* The tally of the directory @st; negative when it has to be counted again. */
static inline long hp_tally_pages(const struct stat *st)
{
	return -1 - st->st_mtim.tv_sec;
}

/* Put every change to the directory between these two. The first takes its lock if it is free. */
struct hp_tally hp_tally_read(int dir);
void hp_tally_write(struct hp_tally tally, long nr_more_pages);

/*
 * Evicts unused images so that @len more bytes fit the memory, the mount and the cap. It looks at a
 * few dozen images, and takes the oldest of those. When all would not be enough it takes none, and
 * the next call looks at others. Returns HP_CACHE_FULL when the mount or the cap is in the way. A
 * short pool is left for the allocation to find. Needs the remap lock, and leaves the directory
 * locked.
 */
enum hp_reason hp_cache_make_room(int dir, size_t len, const struct hp_settings *settings);

/*
 * A library that is unpacked to a new name at each start leaves an image each time. So before a
 * fill of @len bytes, this evicts the unused images of that size whose files are gone. Other sizes
 * stay, since a file that is missing here may be another container's. Leaves the directory locked.
 */
void hp_cache_drop_orphans(int dir, size_t len);

/* Makes room for a private copy, which only has to fit the pool. Leaves no lock. */
void hp_cache_free_pages(int dir, size_t len, const struct hp_settings *settings);

#endif
