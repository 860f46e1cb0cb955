/*
 * A user's directory of shared images, MOUNT/libhp-UID.
 *
 * An image is a file "v2-KEY" that holds one segment's movable pages. It gets its name only when it
 * is whole, and never changes. Each process that maps it holds a shared flock(), which lasts as
 * long as the mapping. Its mtime is its last use. An empty file "v2-KEY@PATH" says where it came
 * from, because hugetlbfs has no attributes and no small files.
 */
#ifndef HP_CACHE_CACHE_H
#define HP_CACHE_CACHE_H

#include <limits.h>
#include <time.h>

#include "libhp/base/span.h"
#include "libhp/plan/reason.h"

/* Where `hugepagectl pool reserve` mounts, and where the runtime looks first. */
#define HP_CACHE_MOUNT "/run/libhp/cache"
#define HP_CACHE_PREFIX "libhp-"
#define HP_IMAGE_VERSION "v2-"
#define HP_IMAGE_NAME_SIZE 48 /* also of a draft */
#define HP_LABEL_MARK '@'
#define HP_LABEL_SLASH '|'

/* Whether @fd is on a hugetlbfs mount with 2 MiB pages that allows execution. */
bool hp_cache_is_fit(int fd);

/*
 * Opens, and if need be makes, the directory under @mount, or under the first usable mount when
 * that is NULL. Returns a descriptor, or -1 with a reason.
 */
int hp_cache_open(const char *mount, enum hp_reason *reason);

struct hp_cache_entry {
	const char *name;
	int fd; /* open for the visit; locked exclusively unless in use */
	size_t size;
	struct timespec last_used;
	bool in_use;
};

/*
 * Visits the files that hold pages, whichever version made them, from @position on: 0, or what an
 * earlier call returned. Returns 0 at the end, or where to go on when @visit has returned false.
 */
int64_t hp_cache_walk(int dir, int64_t position,
		      bool (*visit)(const struct hp_cache_entry *entry, void *context),
		      void *context);

void hp_cache_write_label(int dir, const char *image, const char *path);
/* The name of @image's label file, looked for from the position @near on. False when it has none.
 */
bool hp_cache_find_label(int dir, const char *image, int64_t near, char label[NAME_MAX + 1]);
/* Removes an image and its label, unless it is in use. */
bool hp_cache_evict(int dir, const char *name, int64_t near);

#endif
