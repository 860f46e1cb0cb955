/*
 * libhp/plan/reason.c has the remedy of each reason. Where that needs a size or a path, these put
 * it in, so that the user can paste it. A remedy is empty when nothing helps.
 */
#ifndef HUGEPAGECTL_PLAN_REMEDY_H
#define HUGEPAGECTL_PLAN_REMEDY_H

#include "hugepagectl/host/host.h"
#include "hugepagectl/plan/plan.h"

/* The reasons for which remedy_of_host() needs the job's plan. */
#define REMEDY_NEEDS_PLAN                                               \
	(HP_REASON_BIT(HP_POOL_EMPTY) | HP_REASON_BIT(HP_POOL_SHORT) |  \
	 HP_REASON_BIT(HP_OVER_BUDGET) | HP_REASON_BIT(HP_CACHE_FULL) | \
	 HP_REASON_BIT(HP_CGROUP_LIMIT) | HP_REASON_BIT(HP_SHM_UNSUPPORTED))
/* For any reason. */
const char *remedy_of_host(const struct hp_settings *settings, const struct plan *plan,
			   enum hp_reason reason);

/* The command that mounts the cache at its usual place. It starts with @sudo. */
const char *remedy_of_no_mount(const char *sudo);
/* The command that lets the cache hold @nr_pages; NULL when it can already. */
const char *remedy_of_cache_max(const struct hp_settings *settings, long nr_pages);
/* The command that sets the cgroup's @file to @bytes and @nr_pages more. */
const char *remedy_of_limit(const char *file, long bytes, long nr_pages);

/* Whether the remedy depends on the file, so that remedy_of_file() should be used. */
bool remedy_is_of_file(enum hp_reason reason);
/* For segment @index of the file at @path, which was loaded at @address; 0 if that is not known. */
const char *remedy_of_file(const struct launch *launch, enum hp_reason reason, const char *path,
			   size_t index, uintptr_t address);

#endif
