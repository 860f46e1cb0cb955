/* The environment that `check --env-script` recommends. */
#ifndef HUGEPAGECTL_CHECK_RECOMMEND_H
#define HUGEPAGECTL_CHECK_RECOMMEND_H

#include "hugepagectl/check/input/inspect.h"

/*
 * Writes a script that sets what `run` would set, clears undefined values and obeys the rules. It
 * changes this process's environment on the way. Returns 0, or EXIT_ERROR after a message.
 */
int recommend_environment(const char *path, const struct inspection *inspection);

#endif
