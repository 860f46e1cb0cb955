/* What a host offers for huge pages, read once from /proc and /sys or from a sysroot. */
#ifndef HUGEPAGECTL_HOST_HOST_H
#define HUGEPAGECTL_HOST_HOST_H

#include <limits.h>

#include "hugepagectl/host/mounts.h"
#include "hugepagectl/host/pool.h"
#include "libhp/memory/thp.h"

/* A limit of this process's cgroup, or of an ancestor. */
struct hp_limit {
	const char *file; /* that sets it, without the sysroot's directory; NULL for no limit */
	long bytes, used_bytes;
};

/* What cannot be read is 0, or no limit. */
struct hp_host {
	const char *root; /* borrowed; as in sysroot.h */
	long base_page_size, default_huge_size;
	long available_bytes; /* of memory */
	struct hp_thp_switches thp;
	bool has_pool;
	struct hp_pool pool; /* of 2 MiB pages */
	struct hp_mounts mounts;
	/* On 2 MiB pages: the lowest, and the one with the least room, which a process meets first.
	 */
	struct hp_limit lowest_limit, pool_limit;
	struct hp_limit memory_limit; /* the lowest, where pool pages count against memory.max */
};

/* Returns 0, or EXIT_ERROR after a message. */
int hp_host_read(const char *root, struct hp_host *host);

/* The word in brackets in a @file under HP_THP_SYSFS, such as "/defrag"; or "". */
const char *hp_host_choice(const struct hp_host *host, const char *file);

/* The 2 MiB pages that @limit still allows; LONG_MAX without one. */
long hp_limit_pages_left(struct hp_limit limit);

/* Whether a @list of CPUs or nodes, such as "0-1,4", has @number. An empty list has them all. */
bool hp_list_has(const char *list, long number);

#endif
