/* The summary that `run --report` ends with. */
#ifndef HUGEPAGECTL_LAUNCH_REPORT_H
#define HUGEPAGECTL_LAUNCH_REPORT_H

#include "libhp/plan/settings.h"

/* Sums up the runtime's @log on stderr, for the kinds of segment that @settings select. */
void report_print(const char *log, const struct hp_settings *settings);

#endif
