/*
 * Making room in a cache, in time that does not depend on how many images it has.
 *
 * That needs their total size. hugetlbfs has no small files to keep it in, so it is kept in the
 * directory's mtime, as a time before 1970. If a program such as rm changes the directory, the
 * kernel sets the mtime to the present. The next fill sees that, and counts the images again.
 */
#ifndef HP_CACHE_ROOM_H
#define HP_CACHE_ROOM_H

#include "libhp/cache/cache.h"

struct hp_total {
	int dir;
	bool has_lock;	  /* only the holder of the directory's lock writes the total */
	long nr_pages;	  /* negative when it has to be counted again */
	int64_t position; /* where the search for unused images goes on */
};

/* The pages in the directory @st; negative when they have to be counted again. */
static inline long hp_total_pages(const struct stat *st)
{
	return -1 - st->st_mtim.tv_sec;
}

/* Put every change to the directory between these two. The first takes its lock if it is free. */
struct hp_total hp_total_read(int dir);
void hp_total_write(struct hp_total tally, long nr_more_pages);

/*
 * Evicts unused images so that @len more bytes fit the memory, the mount and the cap. It looks at a
 * few dozen images, and takes the oldest of those. When all would not be enough it takes none, and
 * the next call looks at others. Returns HP_CACHE_FULL when the mount or the cap is in the way. It
 * does not report a pool with too few pages; the allocation does that. Needs the remap lock, and
 * leaves the directory locked.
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
