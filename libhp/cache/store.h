/*
 * Where images are kept: files with names, each with a lock. cache.h says what the files mean.
 *
 * A store is usually a directory. A job's cache (job.h) cannot have one without a mount. Its files
 * are the memfds of its holder, called places, and one more memfd, the index, holds their names.
 *
 * Nobody can unlink a place, so eviction empties it. That would destroy code that is mapped from
 * it. So: whoever maps a file holds a shared flock() on it, which lasts as long as the mapping. And
 * only the holder of the exclusive lock may write to a file, empty it, or give it a name.
 */
#ifndef HP_CACHE_STORE_H
#define HP_CACHE_STORE_H

#include <limits.h>
#include <sys/stat.h>

#include "libhp/cache/cache.h"

#define HP_NR_PLACES 128
/* The holder's descriptors: the index, and after it the places. */
#define HP_INDEX_FD 3

struct hp_store {
	int dir;    /* or the index; negative when there is no store */
	int holder; /* the directory /proc/PID/fd that has the places, or -1 */
};

static inline struct hp_store hp_store_of(int dir)
{
	return (struct hp_store){ dir, -1 };
}

void hp_store_close(struct hp_store store);

/* An open file of a store. */
struct hp_stored {
	char name[HP_IMAGE_NAME_SIZE];
	int fd, place;
	struct stat st;
};

/*
 * Opens the file with the name in @file, and takes the flock() @lock without waiting. 0 or a
 * negative errno. With -EWOULDBLOCK the file is open too, but not locked.
 */
int hp_store_open(struct hp_store store, struct hp_stored *file, int lock);
/* Also ends its lock, unless that is a shared one. */
void hp_store_release(struct hp_stored *file, int lock);
/* Takes the name away from an open file. Mappings of it stay as they are. */
bool hp_store_unlink(struct hp_store store, const struct hp_stored *file);

/*
 * A draft is an empty file that nobody maps, locked exclusively. If its filler is killed, it goes,
 * or is evicted like any unused image. The first returns 0 or a negative errno. The second closes
 * it, and if it @is_whole gives it the @name, with a label for @path if that is not NULL.
 */
int hp_store_begin_draft(struct hp_store store, const char *name, struct hp_stored *draft);
void hp_store_end_draft(struct hp_store store, struct hp_stored *draft, bool is_whole,
			const char *name, const char *path);

/*
 * Visits the images whose names start with @prefix, whichever version made them, until @visit
 * returns false. Each is open for the visit, and locked exclusively unless it is in use.
 */
typedef bool hp_visit_image_fn(const struct hp_stored *image, bool is_in_use, void *context);
void hp_store_walk(struct hp_store store, const char *prefix, hp_visit_image_fn *visit,
		   void *context);
/* When an image was last opened, in nanoseconds since 1970. */
int64_t hp_stored_last_use(const struct hp_stored *image);

/* Removes an image and its label, unless it is in use. */
bool hp_store_evict(struct hp_store store, const char *name);

#endif
