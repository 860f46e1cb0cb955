/*
 * The reporter is a process that waits beside the command and then prints the report. With it,
 * `run` can exec the command, so that no signal and no exit status has to be passed on. The price
 * is that the report comes just after the caller has seen the command end. Where that would do
 * harm, `run` stays the parent instead: see supervise.h.
 */
#ifndef HUGEPAGECTL_SPAWN_REPORTER_H
#define HUGEPAGECTL_SPAWN_REPORTER_H

#include <stdbool.h>

#include "hugepagectl/spawn/launch.h"

typedef void report_fn(const char *log, const struct launch *launch);

/* Whether a reporter would outlive the command, unseen by it, and be in time for its reader. */
bool reporter_is_safe(void);

/*
 * Starts a reporter that calls @print for the temporary @log, and finishes the log, when this
 * process has ended. False if it could not be started.
 */
bool reporter_start(const char *log, const struct launch *launch, report_fn *print);

#endif
