/* "FILE..." or "-- COMMAND", as `plan` and `cache warm` take them. */
#ifndef HUGEPAGECTL_PLAN_OPERANDS_H
#define HUGEPAGECTL_PLAN_OPERANDS_H

#include "hugepagectl/plan/plan.h"

/* The word after the first "--", or NULL. Ask before getopt_long() reorders @argv. */
const char *operands_after_dashes(char **argv);

/* plan_of_files() or plan_of_command(), for the operands that getopt_long() has left. */
int operands_plan(const struct launch *launch, long nr_processes, char **argv,
		  const char *after_dashes, struct plan *plan);

#endif
