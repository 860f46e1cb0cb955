/*
 * The backends, one file each. A backend takes what it has dealt with out of the move's segment,
 * adds what became huge to the outcome, and returns why some pages are left, or HP_OK.
 */
#ifndef HP_REMAP_BACKEND_H
#define HP_REMAP_BACKEND_H

#include "libhp/remap/move.h"

/*
 * The mapping is private, so that a debugger's breakpoint works and stays in one process. On the
 * pool it has MAP_NORESERVE, or each process would reserve the whole size again for copy-on-write.
 * On shm it has MAP_POPULATE, which is cheap, and lets smaps show the huge pages.
 */
static inline int hp_image_flags(enum hp_backend backend)
{
	return MAP_PRIVATE | (backend == HP_SHM ? MAP_POPULATE : MAP_NORESERVE);
}

enum hp_reason hp_backend_thp(struct hp_move *move);
enum hp_reason hp_backend_shm(struct hp_move *move);
enum hp_reason hp_backend_pool(struct hp_move *move);
enum hp_reason hp_backend_copy(struct hp_move *move);
/* For a writable segment: the pool or copy, as move->backend says. */
enum hp_reason hp_backend_data(struct hp_move *move);

#endif
