/* What a host offers for huge pages, read once from /proc and /sys or from a sysroot. */
#ifndef HUGEPAGECTL_HOST_HOST_H
#define HUGEPAGECTL_HOST_HOST_H

#include "hugepagectl/host/cgroup.h"
#include "hugepagectl/host/pool.h"

/* What cannot be read is an empty string, or 0. */
struct hp_host {
	const char *root; /* borrowed; as in sysroot.h */
	char name[72], kernel[72], machine[72];
	char glibc[16]; /* the live system only */
	long base_page_size, default_huge_size;
	long available_bytes; /* of memory */
	struct {
		char enabled[16]; /* for 2 MiB pages: "always", "madvise" or "never" */
		char defrag[16];
		const char *file; /* that decides `enabled` */
		long page_size;
	} thp;
	bool has_pool;
	struct hp_pool pool;	 /* of 2 MiB pages */
	char allowed_nodes[256]; /* by this process's cpuset, as in "0-1,4" */
	struct hp_mounts mounts;
	struct hp_cgroup cgroup;
};

/* Returns 0, or a negative errno with nothing to free: -ENOENT when @root has no proc/meminfo. */
int hp_host_read(const char *root, struct hp_host *host);
/* The same for a command: returns 0, or EXIT_ERROR after a message. */
int hp_host_open(const char *sysroot, struct hp_host *host);
void hp_host_free(struct hp_host *host);

/* Whether a @list of CPUs or nodes, such as "0-1,4", has @number. An empty list has them all. */
bool hp_list_has(const char *list, long number);

#endif
