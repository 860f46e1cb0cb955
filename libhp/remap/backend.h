/*
 * The backends, one file each. A backend takes what it has dealt with out of the job's segment,
 * adds what became huge to the outcome, and returns why that is not all, or HP_OK.
 */
#ifndef HP_REMAP_BACKEND_H
#define HP_REMAP_BACKEND_H

#include "libhp/remap/job.h"

/*
 * Private, so that a debugger's breakpoint stays in one process and fires. On the pool without a
 * reservation, or each process would reserve the whole size again for writes that never come. On
 * shm all pages are mapped at once, which is cheap, and lets smaps show them.
 */
static inline int hp_image_flags(enum hp_backend backend)
{
	return MAP_PRIVATE | (backend == HP_SHM ? MAP_POPULATE : MAP_NORESERVE);
}

/* The pool or shm, as job->backend says. */
enum hp_reason hp_backend_image(struct hp_job *job);
enum hp_reason hp_backend_thp(struct hp_job *job);
enum hp_reason hp_backend_copy(struct hp_job *job);
/* For writable segments. */
enum hp_reason hp_backend_data_pool(struct hp_job *job);
enum hp_reason hp_backend_data_copy(struct hp_job *job);

#endif
