/* The kernel's pools of huge pages, by size and NUMA node. @root is as in sysroot.h. */
#ifndef HUGEPAGECTL_HOST_POOL_H
#define HUGEPAGECTL_HOST_POOL_H

#include <jansson.h>

#include "hugepagectl/host/sysroot.h"
#include "libhp/memory/pool.h"

#define HP_MAX_NODES 1024

/* The NUMA nodes, ascending. Returns how many: none on a kernel without NUMA. */
size_t hp_pool_nodes(const char *root, long nodes[HP_MAX_NODES]);
/* The directory of a node's pool, for hp_pool_read(). */
const char *hp_pool_of_node(const char *root, long node, long page_size);

/* The pools of all sizes, as `pool show` has them. */
json_t *hp_pools_describe(const char *root);

#endif
