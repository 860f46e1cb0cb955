/* The hugetlbfs and cgroup mounts that this process sees, from /proc/self/mountinfo. */
#ifndef HUGEPAGECTL_HOST_MOUNTS_H
#define HUGEPAGECTL_HOST_MOUNTS_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

enum hp_mount_type {
	HP_MOUNT_HUGETLBFS,
	HP_MOUNT_CGROUP1, /* only the one with the hugetlb controller */
	HP_MOUNT_CGROUP2
};

struct hp_mount {
	enum hp_mount_type type;
	char *path;
	char *subtree; /* the directory of the filesystem that is seen at path */
	bool read_only, noexec;
	bool charges_memory; /* cgroup v2: pool pages count against memory.max too */
	/* hugetlbfs only */
	size_t page_size; /* 0 on kernels that do not show it */
	size_t max_size;  /* size=, or 0 */
	unsigned int mode, uid, gid;
};

struct hp_mounts {
	struct hp_mount *list; /* in mount order, without those that a later one covers */
	size_t count;
};

/*
 * @root is as in sysroot.h. Skips lines that it cannot read. Returns 0, or a negative errno and
 * leaves @mounts empty.
 */
int hp_mounts_read(const char *root, struct hp_mounts *mounts);
/* The same from the mountinfo file of another process. */
int hp_mounts_read_file(const char *path, struct hp_mounts *mounts);
void hp_mounts_free(struct hp_mounts *mounts);

/*
 * @path as the mount table will show it. Its last component need not exist yet. Returns 0 or a
 * negative errno.
 */
int hp_mount_resolve(const char *path, char resolved[PATH_MAX]);

/* The 2 MiB pages that the files under @directory hold, as far as this user can see them. */
long hp_mount_pages(const char *directory);

/* A hugetlbfs mount's options, as dumps and `pool show` have them. */
json_t *hp_mount_describe(const struct hp_mount *mount);

#endif
