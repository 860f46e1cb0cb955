/*
 * Remedies that are worked out from the host, the files and the options, where the runtime has only
 * a fixed sentence for each reason. None asks for what is done already. The caller frees each text,
 * which is empty when nothing helps.
 */
#ifndef HUGEPAGECTL_PLAN_REMEDY_H
#define HUGEPAGECTL_PLAN_REMEDY_H

#include "hugepagectl/host/cgroup.h"
#include "hugepagectl/plan/plan.h"
#include "libhp/plan/reason.h"

/* Whether remedy_of_host() needs the job's plan for @reason. */
bool remedy_needs_plan(enum hp_reason reason);
/* For any reason. */
char *remedy_of_host(const struct hp_settings *settings, const struct plan *plan,
		     enum hp_reason reason);

/* The command that mounts the cache at its usual place. It starts with @sudo. */
char *remedy_of_no_mount(const char *sudo);
/* The command that lets the cache hold @nr_pages; NULL when it can already. */
char *remedy_of_cache_max(const struct hp_settings *settings, long nr_pages);
/* The commands that add room for @nr_pages to the cgroup's limit on the pool, and on memory. */
char *remedy_of_pool_limit(const struct hp_cgroup *cgroup, long nr_pages);
char *remedy_of_memory_limit(const struct hp_cgroup *cgroup, long nr_pages);

/* Whether the remedy depends on the file, so that remedy_of_file() should be used. */
bool remedy_is_of_file(enum hp_reason reason);
/* For segment @index of the file at @path, which was loaded at @address; 0 if that is not known. */
char *remedy_of_file(const struct launch *launch, enum hp_reason reason, const char *path,
		     size_t index, uintptr_t address);

#endif
