/* The kernel's pool of 2 MiB pages: how many are free, and why there were none. */
#ifndef HP_CACHE_POOL_H
#define HP_CACHE_POOL_H

#include <stddef.h>

#include "libhp/plan/reason.h"

#define HP_POOL_SYSFS "/sys/kernel/mm/hugepages/hugepages-2048kB"

struct hp_pool {
	long nr_pages;	    /* what the administrator set; surplus pages come on top */
	long nr_free;	    /* with the reserved ones */
	long nr_surplus;    /* in use beyond nr_pages; they leave the pool when they are freed */
	long nr_reserved;   /* promised to mappings; 0 for a single node */
	long nr_overcommit; /* the most surplus pages allowed; 0 for a single node */
};

/* The pages that a new mapping can have, with those that overcommit would add. Pure. */
long hp_pool_available(const struct hp_pool *pool);

/* The same for this host just now, or a negative errno. These need the remap lock. */
long hp_pool_nr_free(void);
long hp_pool_nr_free_on_node(unsigned int node);

/* The reason for too few free pages: the pool is short, or there is none. */
enum hp_reason hp_pool_shortage(void);
/* Why a call for @len bytes of the pool failed with @err. */
enum hp_reason hp_pool_diagnose(long err, size_t len);

#endif
