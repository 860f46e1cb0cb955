/*
 * Remedies that are worked out from the host, the files and the options, where the runtime has only
 * a fixed sentence for each reason. None asks for what is done already. The caller frees each text,
 * which is empty when nothing helps.
 */
#ifndef HUGEPAGECTL_PLAN_REMEDY_H
#define HUGEPAGECTL_PLAN_REMEDY_H

#include "hugepagectl/plan/plan.h"
#include "libhp/plan/reason.h"

/* Whether remedy_of_host() needs the job's plan for @reason. */
bool remedy_needs_plan(enum hp_reason reason);
/* For any reason. */
char *remedy_of_host(const struct hp_settings *settings, const struct plan *plan,
		     enum hp_reason reason);

/* Whether remedy_of_file() knows better. */
bool remedy_is_of_file(enum hp_reason reason);
/* For segment @index of the file at @path, which was loaded at @address; 0 if that is not known. */
char *remedy_of_file(const struct launch *launch, enum hp_reason reason, const char *path,
		     size_t index, uintptr_t address);

#endif
