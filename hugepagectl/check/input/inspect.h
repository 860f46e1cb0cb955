/* What `check` and `dump` read before they begin, and the file that they may write. */
#ifndef HUGEPAGECTL_CHECK_INPUT_INSPECT_H
#define HUGEPAGECTL_CHECK_INPUT_INSPECT_H

#include "hugepagectl/check/input/rules.h"
#include "hugepagectl/host/host.h"
#include "hugepagectl/util/options.h"

/* It is never freed. */
struct inspection {
	const char *sysroot, *rules_path; /* from the options; or NULL */
	struct hp_host host;
	struct hp_rules rules;
	char **envp; /* as it was at the start, before a preloaded runtime removed anything */
};

/* For the row of --rules, whose context is the inspection. */
bool inspection_take_rules(const struct cli_option *option, const char *path);
/* Returns 0, or EXIT_ERROR after a message. */
int inspection_read(struct inspection *inspection);

/* Writes @text to the file @path. Returns 0, or EXIT_ERROR after a message. */
int output_write(const char *path, const char *text);

#endif
