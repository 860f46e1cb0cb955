/*
 * status --require: how much of the code that could move is on huge pages, and why the rest is not.
 * Code could move if `run` without options would select it, whatever the job's own settings are.
 */
#ifndef HUGEPAGECTL_STATUS_REQUIRE_H
#define HUGEPAGECTL_STATUS_REQUIRE_H

#include "hugepagectl/status/status.h"
#include "hugepagectl/util/options.h"
#include "libhp/plan/reason.h"

/* A segment that is not all on huge pages. */
struct missing {
	pid_t pid;
	const char *path;
	size_t bytes;
	bool has_runtime;   /* the process has loaded it */
	hp_reasons reasons; /* none when the settings and the file show none */
};

struct requirement {
	bool is_given;
	double percent;
	size_t movable_bytes, huge_bytes;
	struct missing *missing;
	size_t nr_missing;
};

/* For the row of --require, whose context is the requirement. */
bool requirement_parse(const struct cli_option *option, const char *text);
void requirement_measure(struct requirement *requirement, const struct status *status);
bool requirement_is_met(const struct requirement *requirement);

void requirement_print(const struct requirement *requirement);
json_t *requirement_describe(const struct requirement *requirement);

#endif
