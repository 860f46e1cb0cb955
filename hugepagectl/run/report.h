/* The summary that `run --report` ends with. */
#ifndef HUGEPAGECTL_RUN_REPORT_H
#define HUGEPAGECTL_RUN_REPORT_H

#include "hugepagectl/spawn/launch.h"

/* Sums up the runtime's @log on stderr, for the kinds of segment that @launch selects. */
void report_print(const char *log, const struct launch *launch);

#endif
