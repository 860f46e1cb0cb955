/* The limit that this process's cgroup, or an ancestor, puts on 2 MiB pages: cgroup v1 and v2. */
#ifndef HUGEPAGECTL_HOST_CGROUP_H
#define HUGEPAGECTL_HOST_CGROUP_H

#include <limits.h>

#include "hugepagectl/host/mounts.h"

#define HP_NO_LIMIT (-1L)

struct hp_cgroup {
	long lowest_bytes; /* the lowest limit of all, or HP_NO_LIMIT */
	/* The limit with the least room left, which is the one that a process meets first. */
	long limit_bytes; /* or HP_NO_LIMIT */
	long used_bytes;
	char file[PATH_MAX]; /* that sets it, without the sysroot's directory */
	/* The lowest memory.max, where pool pages count against that; otherwise HP_NO_LIMIT. */
	long memory_bytes;
	char memory_file[PATH_MAX];
};

/* The 2 MiB pages that the limit still allows; LONG_MAX without one. */
long hp_cgroup_pages_left(const struct hp_cgroup *cgroup);

/* @membership is /proc/self/cgroup; @root is as in sysroot.h. What cannot be read is no limit. */
void hp_cgroup_read(const char *root, FILE *membership, const struct hp_mounts *mounts,
		    struct hp_cgroup *cgroup);

#endif
