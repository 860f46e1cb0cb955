/* HUGEPAGE_LOG: one line a segment. libhp-preload(7) has the format. */
#ifndef HP_REMAP_LOG_H
#define HP_REMAP_LOG_H

#include "libhp/remap/remap.h"
#include "libhp/text/text.h"

/* Needs the lock. */
void hp_log_outcome(const struct hp_request *request, const struct hp_remap_outcome *outcome);
/* A line about anything else: @subject, the line of @error if it has one, @effect and its text. */
void hp_log_note(const struct hp_settings *settings, const char *subject, const char *effect,
		 struct hp_text_error error);
#define HP_LOG_FILTER ": the program adds a filter, so it leaves the pool: "

#endif
