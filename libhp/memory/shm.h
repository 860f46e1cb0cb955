/*
 * Huge pages in a file of shared memory: a memfd, or a file on tmpfs.
 *
 * The kernel splits a mapping of such a page whenever a call asks for a part of it, and a private
 * mapping shows the file's bytes again after MADV_DONTNEED. So, unlike the pool, they need no hook.
 */
#ifndef HP_MEMORY_SHM_H
#define HP_MEMORY_SHM_H

#include <stdbool.h>
#include <stddef.h>

#include "libhp/plan/reason.h"

/* Whether the kernel can give huge pages to any such file. Most can from Linux 6.1 on. */
bool hp_shm_can_collapse(void);

/*
 * HP_OK when the kernel can make such pages, and may. Older kernels need a tmpfs that was mounted
 * with huge=always, and @has_mount says that the files lie on one. Needs the lock.
 */
enum hp_reason hp_shm_check(bool has_mount);

/* Gives @fd, which has its full size already, a huge page of zeros at @offset. */
enum hp_reason hp_shm_allocate(int fd, size_t offset);

/*
 * HP_OK when the first @len bytes of @fd can be mapped with @prot, and are on huge pages. Swapping
 * may have split some.
 */
enum hp_reason hp_shm_make_huge(int fd, size_t len, int prot);

#endif
