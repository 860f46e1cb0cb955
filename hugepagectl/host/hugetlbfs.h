/* What libhugetlbfs knows, where it is installed. We neither link it nor need its header. */
#ifndef HUGEPAGECTL_HOST_HUGETLBFS_H
#define HUGEPAGECTL_HOST_HUGETLBFS_H

/* The huge page sizes in bytes, in any order. Returns how many; 0 when it cannot tell. */
int hp_hugetlbfs_sizes(long *sizes, int max);

/* The 2 MiB mount that HUGETLB_PATH names; NULL when there is none. */
const char *hp_hugetlbfs_named_mount(void);

#endif
