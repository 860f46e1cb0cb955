/* The hugetlbfs mounts that a process sees, and whether a directory can hold images. */
#ifndef HUGEPAGECTL_HOST_MOUNTS_H
#define HUGEPAGECTL_HOST_MOUNTS_H

#include <jansson.h>

#include "libhp/cache/cache.h"

struct hp_mount {
	const char *path;
	bool read_only, noexec;
	size_t page_size; /* 0 on kernels that do not show it */
	size_t max_size;  /* size=, or 0 */
	unsigned int mode, uid, gid;
};

struct hp_mounts {
	struct hp_mount *list; /* in mount order, without those that a later one covers */
	size_t count;
};

/* Reads a mountinfo file, and skips what it cannot read. The result lasts as cli_keep() says. */
struct hp_mounts hp_mounts_read(const char *mountinfo);

/* The mount that @directory, which has no symlinks, is on; or NULL. */
const struct hp_mount *hp_mounts_find(const struct hp_mounts *mounts, const char *directory);

/* By the runtime's own rule, and with this user's right to write. @mount may be NULL. */
struct hp_fitness hp_mount_judge(const struct hp_mount *mount);
/* The same for a directory of the live system, which may be on tmpfs too. */
struct hp_fitness hp_mount_judge_directory(const char *directory);
/* This user's own directory in @directory. */
const char *hp_mount_own_directory(const char *directory);

/* The 2 MiB pages that the files under @directory hold, as far as this user can see them. */
long hp_mount_pages(const char *directory);

/* A mount's options, as dumps and `pool show` have them. */
json_t *hp_mount_describe(const struct hp_mount *mount);

#endif
