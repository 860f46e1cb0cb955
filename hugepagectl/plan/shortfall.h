/* Whether the pool has room for a job just now, and the command that makes room. */
#ifndef HUGEPAGECTL_PLAN_SHORTFALL_H
#define HUGEPAGECTL_PLAN_SHORTFALL_H

#include "hugepagectl/host/host.h"
#include "hugepagectl/plan/plan.h"

struct shortfall {
	long nr_usable;	    /* free pages, the job's images, and unused ones that it can evict */
	long nr_missing;    /* 0 when the job fits */
	long nr_to_reserve; /* the size of a whole reservation with which it fits */
	long nr_busy;	    /* in the user's other images, which are in use */
	/* If one other user's unused images hold enough: a phrase that says so. Else NULL. */
	const char *prunable;
	uid_t owner;
};

/* Whether `run` would use the pool. If not, none of its pages count as usable. */
bool shortfall_may_use_pool(const struct hp_settings *settings);

/* The job is that of the user who ran sudo, or else ours. @plan may have pages and no files. */
struct shortfall shortfall_measure(const struct hp_host *host, const struct hp_settings *settings,
				   const struct plan *plan);

/* The command for root, without "sudo". */
const char *shortfall_command(const struct shortfall *shortfall);

#endif
