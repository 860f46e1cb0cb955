/* Copying pages of a file into huge pages of the pool or of shared memory. */
#ifndef HP_CACHE_FILL_H
#define HP_CACHE_FILL_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#include "libhp/cache/cache.h"

/* What an image or a private copy holds: any huge pages of one file, one after the other. */
struct hp_content {
	size_t len;
	bool is_code;
	struct hp_image_type type;
	uint64_t segment; /* for struct hp_copy in waste.h */
	/* Reads the huge page that belongs at @offset. 0 or a negative errno. */
	int (*read_page)(const void *context, size_t offset, void *to);
	const void *context;
	int budget_dir; /* the cache whose budget must cover the pages; -1 without a budget */
	/* The file. Its path may be NULL. */
	int fd;
	const struct stat *st;
	const char *path;
};

/* An empty, unnamed file for a private copy of @content. A descriptor or a negative errno. */
int hp_fill_create_private(const struct hp_content *content);

/*
 * Gives the empty file @fd that content. For a shared image, @dir is its cache: the fill then
 * begins the proof (proof.h), and shows its progress there. Otherwise it is -1.
 */
enum hp_reason hp_fill(int fd, const struct hp_content *content, int dir);
void hp_fill_show_progress(int dir);

#endif
