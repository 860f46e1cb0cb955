/* The snapshot of a host that `dump` writes and `compare` reads. docs/hosts.md has the format. */
#ifndef HUGEPAGECTL_CHECK_DUMP_DUMP_H
#define HUGEPAGECTL_CHECK_DUMP_DUMP_H

#include <jansson.h>

#include "hugepagectl/check/input/rules.h"
#include "hugepagectl/host/host.h"

#define HP_DUMP_FORMAT "libhp-dump"
#define HP_DUMP_VERSION 1

/*
 * Of @envp it takes only the variables that libhp or @rules know. @files is NULL-terminated; one
 * that cannot be read gets an "error" in place of its marks. @errors gets that text, or NULL, for
 * each file. Returns NULL without memory.
 */
json_t *hp_dump_make(const struct hp_host *host, char *const *envp, const struct hp_rules *rules,
		     char *const *files, const char **errors);

/* Returns 0 for a dump that this release can compare; otherwise fills @error, with @line. */
int hp_dump_validate(const json_t *dump, long line, struct hp_input_error *error);

#endif
