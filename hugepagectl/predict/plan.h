/* The pool pages that programs need, for `plan`, `pool reserve` and `cache warm`. */
#ifndef HUGEPAGECTL_PREDICT_PLAN_H
#define HUGEPAGECTL_PREDICT_PLAN_H

#include <jansson.h>

#include "hugepagectl/launch/launch.h"

/*
 * Both take NULL-terminated lists, and return the object that `plan --json` prints, or NULL after a
 * message. The first executes nothing; the second runs the command without remapping.
 */
json_t *demand_of_files(const struct launch *launch, long nr_processes, char *const *files);
json_t *demand_of_command(const struct launch *launch, long nr_processes, char *const *argv);

/* The word behind the first "--", or NULL. Ask before getopt_long() reorders @argv. */
const char *demand_after_dashes(char **argv);
/* One or the other, for the operands that getopt_long() has left. */
json_t *demand_of_operands(const struct launch *launch, long nr_processes, int argc, char **argv,
			   const char *after_dashes);

#endif
