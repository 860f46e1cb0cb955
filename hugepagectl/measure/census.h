/*
 * How much of a command's code is on huge pages, however briefly it runs: each of its processes is
 * stopped as it exits, and its smaps are read. That is slow, so such a run cannot be a timed one.
 */
#ifndef HUGEPAGECTL_MEASURE_CENSUS_H
#define HUGEPAGECTL_MEASURE_CENSUS_H

#include <jansson.h>

#include "hugepagectl/measure/sample.h"

/*
 * Runs @command under ptrace. Returns { "code_bytes", "huge_bytes", "huge_files": [path...] }.
 * A file counts once, with the most that any process had of it. A process that outlives the
 * command is let go, and not counted.
 *
 * NULL when ptrace is denied or the command fails, which a debugger or LeakSanitizer does just
 * because it is traced.
 */
json_t *hp_census_take(const struct hp_command *command);

#endif
