/* What the files behind hp.h share. */
#ifndef HP_API_H
#define HP_API_H

#include "libhp/core/remap.h"
#include "libhp/hp.h"

/* The environment, then @options, which may be NULL. */
int hp_options_apply(const struct hp_options *options, struct hp_settings *settings);

/* NULL without memory. */
struct hp_report *hp_report_new(void);
/* Allocates nothing, so it can run under the runtime's lock. */
void hp_report_add(struct hp_report *report, const char *path, const struct hp_segment *segment,
		   const struct hp_result *result);
/* Hands @report to the caller's @out, or frees it when that is NULL or there is an error. */
int hp_report_finish(struct hp_report *report, int err, struct hp_report **out);

#endif
