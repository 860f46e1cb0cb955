/* Whether the pool has room for a job just now, and the command that makes room. */
#ifndef HUGEPAGECTL_PLAN_SHORTFALL_H
#define HUGEPAGECTL_PLAN_SHORTFALL_H

#include "hugepagectl/host/host.h"
#include "hugepagectl/plan/plan.h"

#define SHORTFALL_MAX_OWNERS 4

struct shortfall {
	long nr_usable;	    /* free pages, the job's images, and unused ones that it can evict */
	long nr_missing;    /* 0 when the job fits */
	long nr_to_reserve; /* the size of a whole reservation with which it fits */
	long nr_busy;	    /* in the user's other images, which are in use */
	/* Unused images that the job cannot evict, and the first few of their owners. */
	long nr_prunable;
	uid_t owners[SHORTFALL_MAX_OWNERS];
	size_t nr_owners;
};

/* Whether `run` would use the pool. If not, none of its pages count as usable. */
bool shortfall_may_use_pool(const struct hp_settings *settings);

/* The job is that of the user who ran sudo, or else ours. @plan may have pages and no files. */
struct shortfall shortfall_measure(const struct hp_host *host, const struct hp_settings *settings,
				   const struct plan *plan);

/* Whether `cache prune` is enough. */
bool shortfall_calls_for_prune(const struct shortfall *shortfall);
/* "unused images of alice and bob hold 64 pages". The caller frees it. */
char *shortfall_name_owners(const struct shortfall *shortfall);
/* The command for root, without "sudo". The caller frees it. */
char *shortfall_command(const struct shortfall *shortfall);

#endif
