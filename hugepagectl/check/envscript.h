/* The shell script of `check --env-script`, which can undo its changes exactly. */
#ifndef HUGEPAGECTL_CHECK_ENVSCRIPT_H
#define HUGEPAGECTL_CHECK_ENVSCRIPT_H

#include "hugepagectl/check/input/inspect.h"

/*
 * Writes a script that sets what `run` would set, clears undefined values and obeys the rules. It
 * changes this process's environment on the way. Returns 0, or EXIT_ERROR after a message.
 */
int envscript_write(const char *path, const struct inspection *inspection);

#endif
