/* The shared images on this host, as far as the user may see them. */
#ifndef HUGEPAGECTL_HOST_IMAGES_H
#define HUGEPAGECTL_HOST_IMAGES_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>
#include <time.h>

struct hp_image {
	char path[PATH_MAX];
	char library[NAME_MAX + 1]; /* empty when unknown; a long path starts with "..." */
	dev_t device;
	ino_t inode;
	size_t size;
	uid_t owner;
	time_t last_used;
	int node; /* of its first page, or -1 */
	bool in_use;
	bool is_for_all; /* root has warmed it for every user */
};

struct hp_images {
	struct hp_image *items;
	size_t count;
};

/*
 * The images in the caches under @mount; with NULL, under HUGEPAGE_CACHE if that is set, else under
 * every hugetlbfs mount. Root sees every user's, and all see those that are for all. 0 or a
 * negative errno; free images->items.
 */
int hp_images_list(const char *mount, struct hp_images *images);

/* Whether @image was filled from the file at @path, which has no symlinks. */
bool hp_image_is_of(const struct hp_image *image, const char *path);

/* Removes @image unless it is in use. */
bool hp_image_remove(const struct hp_image *image);

/* Sets the last use of @image to now. */
void hp_image_touch(const struct hp_image *image);

#endif
