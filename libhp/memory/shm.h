/*
 * Huge pages in a file of shared memory: a memfd, or a file on tmpfs.
 *
 * The kernel splits a mapping of such a page whenever a call asks for a part of it, and a private
 * mapping shows the file's bytes again after MADV_DONTNEED. So, unlike the pool, they need no hook.
 */
#ifndef HP_MEMORY_SHM_H
#define HP_MEMORY_SHM_H

#include <stddef.h>

#include "libhp/plan/reason.h"

/* HP_OK when the kernel can make such pages, and may. Needs the remap lock. */
enum hp_reason hp_shm_check(void);

/* Gives @fd, which has its full size already, a huge page of zeros at @offset. */
enum hp_reason hp_shm_allocate(int fd, size_t offset);

/* HP_OK when the first @len bytes of @fd are on huge pages. Swapping may have split some. */
enum hp_reason hp_shm_make_huge(int fd, size_t len);

#endif
