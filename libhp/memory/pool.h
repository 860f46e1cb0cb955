/*
 * The kernel's pool of 2 MiB pages: how many we may take, and why there were none.
 *
 * The budget is the number of pages that `pool reserve` added. Where it applies, we take no more.
 * That command leaves an empty file in the cache's mount, whose times are two numbers: the pages
 * that it added, and the rest of the pool. All our pages are then files on that mount, so the
 * kernel counts them for us.
 */
#ifndef HP_MEMORY_POOL_H
#define HP_MEMORY_POOL_H

#include <stddef.h>

#include "libhp/plan/reason.h"
#include "libhp/settings/settings.h"

#define HP_POOL_SYSFS "/sys/kernel/mm/hugepages/hugepages-2048kB"
#define HP_BUDGET_FILE "libhp-budget"

struct hp_pool {
	long nr_pages;	    /* what the administrator set; surplus pages come on top */
	long nr_free;	    /* with the reserved ones */
	long nr_surplus;    /* in use beyond nr_pages; they leave the pool when they are freed */
	long nr_reserved;   /* promised to mappings; 0 for a single node */
	long nr_overcommit; /* the most surplus pages allowed; 0 for a single node */
};

/* Reads a directory such as HP_POOL_SYSFS. False, and all zeros, when there is no such pool. */
bool hp_pool_read(const char *sysfs, struct hp_pool *pool);

/* The pages that a new mapping can have, with those that overcommit would add. Pure. */
long hp_pool_available(const struct hp_pool *pool);

/* The free pages of a node at this moment, or a negative errno. */
long hp_pool_nr_free_on_node(unsigned int node);

/* Whether root has left a budget in the directory @mount. */
bool hp_pool_has_budget(int mount);
/* The pages that are left of the one at @path; negative when more are in use, or there is none. */
long hp_pool_budget_at(int dir, const char *path);
/* The same for the mount above the cache @dir. */
long hp_pool_budget_left(int dir);
/* The free pages that @settings let us take for the cache @dir, or a negative errno. */
long hp_pool_nr_usable(const struct hp_settings *settings, int dir);

/* Why a call for @len bytes of the pool failed with @err. */
enum hp_reason hp_pool_diagnose(long err, size_t len);

#endif
