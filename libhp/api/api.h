/* What the files behind hp.h share. */
#ifndef HP_API_API_H
#define HP_API_API_H

#include "libhp/loader/engine.h"

/* NULL without memory. */
struct hp_report *hp_report_new(void);
/* Allocates nothing, so it can run under the runtime's lock. */
hp_collect_fn hp_report_add;
/* Hands @report to the caller's @out, or frees it when that is NULL or there is an error. */
int hp_report_finish(struct hp_report *report, int err, struct hp_report **out);

#endif
