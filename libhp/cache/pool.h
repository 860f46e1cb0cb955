/* Taking pages from the pool, and telling why there were none. */
#ifndef HP_CACHE_POOL_H
#define HP_CACHE_POOL_H

#include "libhp/remap/source.h"

/* The pages that a new mapping could reserve now, or a negative errno. */
long hp_pool_nr_free(void);
long hp_pool_nr_free_on_node(unsigned int node);

/*
 * Gives the empty hugetlbfs file @fd the bytes of the source's pages. For a shared image, @dir is
 * its cache: the fill then begins the proof, and shows its progress there. Otherwise it is -1.
 */
enum hp_reason hp_hugetlb_fill(int fd, const struct hp_source *source, int dir);
void hp_hugetlb_show_progress(int dir);

/* Why a call for @len bytes of the pool failed with @err. */
enum hp_reason hp_pool_diagnose(long err, size_t len);

#endif
