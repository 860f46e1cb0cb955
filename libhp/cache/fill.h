/* Copying pages of a file into huge pages of the pool or of shared memory. */
#ifndef HP_CACHE_FILL_H
#define HP_CACHE_FILL_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#include "libhp/cache/cache.h"
#include "libhp/cache/waste.h"

/* What an image or a private copy holds: any huge pages of one file, one after the other. */
struct hp_content {
	size_t len;
	bool is_code;
	struct hp_image_type type;
	struct hp_copy copy;
	/* Reads the huge page that belongs at @offset. 0 or a negative errno. */
	int (*read_page)(const void *context, size_t offset, void *to);
	const void *context;
	const struct hp_settings *settings;
	/* For ledger.h: who will own the copy, and the bytes that it has without this one. */
	int owner;
	size_t owned;
	int budget_dir; /* the cache whose budget must cover the pages; -1 without a budget */
	/* The file. Its path may be NULL. */
	int fd;
	const struct stat *st;
	const char *path;
};

/* Whether @content may be copied at all. Call it before a fill, and before making room for one. */
enum hp_reason hp_fill_admit(struct hp_content *content);

/* An empty file without a name, in @dir unless that is -1. A descriptor or a negative errno. */
int hp_fill_create_private(enum hp_backend backend, int dir);

/*
 * Gives the empty file @fd that content. For a shared image, @dir is its cache: the fill then
 * begins the proof (proof.h), and shows its progress there. Otherwise it is -1.
 */
enum hp_reason hp_fill(int fd, const struct hp_content *content, int dir);
void hp_fill_show_progress(int dir);

#endif
