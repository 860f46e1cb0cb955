/* The kernel's pools of huge pages, by size and NUMA node. @root is as in sysroot.h. */
#ifndef HUGEPAGECTL_HOST_POOL_H
#define HUGEPAGECTL_HOST_POOL_H

#include "hugepagectl/host/sysroot.h"
#include "libhp/cache/pool.h"

#define HP_MAX_PAGE_SIZES 16
#define HP_MAX_NODES 1024
#define HP_ALL_NODES (-1L)

/* The huge page sizes in bytes, ascending. Returns how many. */
size_t hp_pool_sizes(const char *root, long sizes[HP_MAX_PAGE_SIZES]);
/* The NUMA nodes, ascending. Returns how many: none on a kernel without NUMA. */
size_t hp_pool_nodes(const char *root, long nodes[HP_MAX_NODES]);

/* Reads one node, or HP_ALL_NODES. -ENOENT, and all zeros, when there is no such pool. */
int hp_pool_read(const char *root, long page_size, long node, struct hp_pool *pool);

/* The pool of one page size, as a whole and on each node that has one. */
struct hp_pool_by_node {
	long page_size;
	struct hp_pool whole;
	struct hp_node_pool {
		long node;
		struct hp_pool pool;
	} nodes[HP_MAX_NODES];
	size_t nr_nodes;
};

/* Always fills @pool. Returns what hp_pool_read() does for HP_ALL_NODES. */
int hp_pool_read_by_node(const char *root, long page_size, struct hp_pool_by_node *pool);

/* Asks for @nr_pages of 2 MiB on the live system. The kernel may give fewer and still succeed. */
int hp_pool_resize(long node, long nr_pages);

#endif
