/* What `check` and `dump` share: reading the host and the rules, and writing a file. */
#ifndef HUGEPAGECTL_CHECK_INPUT_INSPECT_H
#define HUGEPAGECTL_CHECK_INPUT_INSPECT_H

#include "hugepagectl/check/input/rules.h"
#include "hugepagectl/host/host.h"

struct inspection {
	struct hp_host host;
	struct hp_rules rules; /* none without a file */
	char **envp;
};

/*
 * @sysroot is HP_LIVE or a saved tree, and @rules_path may be NULL. Returns 0, or EXIT_ERROR after
 * a message and with nothing to close.
 */
int inspection_open(struct inspection *inspection, const char *sysroot, const char *rules_path);
void inspection_close(struct inspection *inspection);

/* Prints "PATH:LINE: ...". Is EXIT_ERROR. */
int print_input_error(const char *path, const struct hp_input_error *error);

/* Both say what went wrong: the first returns NULL then, the second EXIT_ERROR in place of 0. */
FILE *output_open(const char *path);
int output_close(FILE *file, const char *path);

#endif
