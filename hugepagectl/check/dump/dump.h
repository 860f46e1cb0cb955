/* The snapshot of a host that `dump` writes and `compare` reads. docs/hosts.md has the format. */
#ifndef HUGEPAGECTL_CHECK_DUMP_DUMP_H
#define HUGEPAGECTL_CHECK_DUMP_DUMP_H

#include "hugepagectl/check/input/inspect.h"

#define HP_DUMP_FORMAT "libhp-dump"
#define HP_DUMP_VERSION 1

/*
 * Of the environment it takes only the variables that libhp or the rules know. @files ends with
 * NULL; one that cannot be read gets an "error" in place of its marks.
 */
json_t *hp_dump_make(const struct inspection *inspection, char *const *files);

/* NULL for a dump that this release can compare; otherwise what is wrong with it. */
const char *hp_dump_validate(const json_t *dump);

#endif
