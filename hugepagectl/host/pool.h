/* The kernel's pools of huge pages, by size and NUMA node. @root is as in sysroot.h. */
#ifndef HUGEPAGECTL_HOST_POOL_H
#define HUGEPAGECTL_HOST_POOL_H

#include "hugepagectl/host/sysroot.h"

#define HP_POOL_SYSFS "/sys/kernel/mm/hugepages/hugepages-2048kB"
#define HP_MAX_PAGE_SIZES 16
#define HP_MAX_NODES 1024
#define HP_ALL_NODES (-1L)

struct hp_pool {
	long nr_pages;	    /* what the administrator set; surplus pages come on top */
	long nr_free;	    /* with the reserved ones */
	long nr_surplus;    /* in use beyond nr_pages; they leave the pool when they are freed */
	long nr_reserved;   /* promised to mappings; 0 for a single node */
	long nr_overcommit; /* the most surplus pages allowed; 0 for a single node */
};

/* The huge page sizes in bytes, ascending. Returns how many. */
size_t hp_pool_sizes(const char *root, long sizes[HP_MAX_PAGE_SIZES]);
/* The NUMA nodes, ascending. Returns how many: none on a kernel without NUMA. */
size_t hp_pool_nodes(const char *root, long nodes[HP_MAX_NODES]);

/* Reads one node, or HP_ALL_NODES. -ENOENT, and all zeros, when there is no such pool. */
int hp_pool_read(const char *root, long page_size, long node, struct hp_pool *pool);
/* The pages that a new mapping can have, with those that overcommit would add. */
long hp_pool_available(const struct hp_pool *pool);

/* Asks for @nr_pages of 2 MiB on the live system. The kernel may give fewer and still succeed. */
int hp_pool_resize(long node, long nr_pages);

/* The 2 MiB mount that HUGETLB_PATH names, as libhugetlbfs reads it; NULL when there is none. */
const char *hp_pool_named_mount(void);

#endif
