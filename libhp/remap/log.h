/* HUGEPAGE_LOG: one line a segment. libhp-preload(7) has the format. Needs the remap lock. */
#ifndef HP_REMAP_LOG_H
#define HP_REMAP_LOG_H

#include "libhp/conf/conf.h"
#include "libhp/profile/profile.h"
#include "libhp/remap/remap.h"

void hp_log_outcome(const struct hp_request *request, const struct hp_remap_outcome *outcome);
/* Says that the environment's @entry, "NAME=value", has an undefined value. */
void hp_log_undefined(const struct hp_settings *settings, const char *entry);
#define HP_LOG_FILTER ": the program adds a filter, so it leaves the pool: "
/* Says that a new seccomp filter takes the process off the pool. */
void hp_log_filter(const struct hp_settings *settings);
void hp_log_bad_profile(const struct hp_settings *settings, const struct hp_profile_error *error);
void hp_log_bad_conf(const struct hp_settings *settings, const struct hp_conf_error *error);

#endif
