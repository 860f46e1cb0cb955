/* Why a segment, or a part of it, stayed on small pages or is not shared. */
#ifndef HP_PLAN_REASON_H
#define HP_PLAN_REASON_H

#include <stdint.h>

#include "libhp/settings/settings.h"

enum hp_reason {
	HP_OK,
	/* From the headers and the settings */
	HP_BAD_HEADER,
	HP_NO_WHOLE_PAGE,
	HP_RELRO,
	HP_NOT_SELECTED,
	HP_NOT_MARKED,
	HP_KIND_OFF,
	HP_MARKED_DATA,
	HP_FILTERED,
	HP_NO_BACKEND,
	HP_HEADER_PAGE,
	HP_EXEC_ONLY,
	HP_WRITABLE_CODE,
	HP_STATIC,
	HP_SET_ID,
	/* From the process */
	HP_ALREADY,
	HP_THREADS,
	HP_MODIFIED,
	HP_MAPPING_CHANGED,
	HP_FILE_CHANGED,
	HP_NO_PROC,
	HP_NO_DESCRIPTOR,
	HP_FSIZE_LIMIT,
	HP_TABLE_FULL,
	HP_REFUSED,
	HP_NO_HOOKS,
	HP_THP_DISABLED,
	/* From the pool and the cache */
	HP_POOL_EMPTY,
	HP_POOL_SHORT,
	HP_OVER_BUDGET,
	HP_CGROUP_LIMIT,
	HP_NUMA_POLICY,
	HP_CACHE_FULL,
	HP_NO_CACHE,
	HP_NO_JOB_CACHE,
	HP_CACHE_UNSAFE,
	HP_RANDOM_PHASE,
	/* From transparent huge pages */
	HP_THP_OFF,
	HP_THP_UNALIGNED,
	HP_THP_UNSUPPORTED,
	HP_THP_SHORT,
	/* From shared memory */
	HP_SHM_UNSUPPORTED,
	HP_SHM_SHORT,
	HP_MEMORY_SHORT,
	HP_MEMORY_UNKNOWN,
	/* From a profile */
	HP_BAD_PROFILE,
	HP_NOT_IN_PROFILE,
	HP_COLD,
	HP_STALE_PROFILE,
	/* From the limits on memory */
	HP_LAZY_BSS,
	HP_GPU_PAYLOAD,
	HP_TOO_LARGE,
	/* From the file's filesystem */
	HP_UNPROVEN_FILE,
	HP_TEMPORARY_FILE,
	/* From earlier processes */
	HP_SHORT_LIVED,
	/* From HUGEPAGE_SYMBOLS */
	HP_NO_SYMBOLS,
	/* From detach */
	HP_FILE_LOCKED,
	HP_NR_REASONS
};

/* A set of reasons: each backend that was tried adds its own. */
typedef uint64_t hp_reasons;
#define HP_REASON_BIT(reason) ((hp_reasons)1 << (reason))

/* Those of the thp backend. */
#define HP_REASON_RANGE(first, last) (HP_REASON_BIT((last) + 1) - HP_REASON_BIT(first))
#define HP_THP_REASONS HP_REASON_RANGE(HP_THP_OFF, HP_THP_SHORT)

/* The first in the enum, or HP_OK: the file's before the host's, the pool's before THP's. */
static inline enum hp_reason hp_reason_first(hp_reasons reasons)
{
	return reasons ? (enum hp_reason)__builtin_ctzll(reasons) : HP_OK;
}

/* The word in logs and JSON, such as "pool-empty". Released words never change. */
const char *hp_reason_name(enum hp_reason reason);
/* The cause, as a phrase. */
const char *hp_reason_text(enum hp_reason reason);
/* What to do about it; empty when there is nothing to do. */
const char *hp_reason_remedy(enum hp_reason reason);
/* The same, without what @settings have done already. */
const char *hp_reason_remedy_under(const struct hp_settings *settings, enum hp_reason reason);

/* The reason for a failed system call: descriptors ran out, or else @otherwise. */
enum hp_reason hp_reason_of(long err, enum hp_reason otherwise);

#endif
