/* Taking pages from the pool, and telling why there were none. */
#ifndef HP_HUGETLB_H
#define HP_HUGETLB_H

#include "libhp/core/source.h"

/* The pages that a new mapping could reserve now, or a negative errno. */
long hp_hugetlb_nr_free(void);
long hp_hugetlb_nr_free_on_node(unsigned int node);

/*
 * Gives the empty hugetlbfs file @fd the bytes of the source's movable pages. Touches the time of
 * @progress, unless that is -1, after each page.
 */
enum hp_reason hp_hugetlb_fill(int fd, const struct hp_source *source, int progress);

/* Why a call for @len bytes of the pool failed with @err. */
enum hp_reason hp_hugetlb_diagnose(long err, size_t len);

#endif
