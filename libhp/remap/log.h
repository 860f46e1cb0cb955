/* HUGEPAGE_LOG: one line a segment. libhp-preload(7) has the format. Needs the remap lock. */
#ifndef HP_LOG_H
#define HP_LOG_H

#include "libhp/remap/remap.h"

void hp_log_result(const struct hp_request *request, const struct hp_result *result);
/* Says that the environment's @entry, "NAME=value", has an undefined value. */
void hp_log_undefined(const struct hp_settings *settings, const char *entry);

#endif
