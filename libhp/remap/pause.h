/* Keeping private copies from short processes. libhp/cache/copies.h has the rule. */
#ifndef HP_REMAP_PAUSE_H
#define HP_REMAP_PAUSE_H

#include "libhp/remap/job.h"
#include "libhp/remap/remap.h"

/*
 * Whether the segment would probably take a private copy, and those pause just now. It needs no
 * path and no look at the file, so that such a process loses next to nothing. Needs the remap lock.
 */
bool hp_pause_covers(const struct hp_request *request);

/* Runs @copy, which makes a private copy, unless those pause. @cache may be negative. */
enum hp_reason hp_pause_or_copy(struct hp_job *job, int cache,
				enum hp_reason (*copy)(struct hp_job *job, int cache));

#endif
