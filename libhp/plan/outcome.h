/* What became of one segment. hp.h has the same for programs, in words. */
#ifndef HP_PLAN_OUTCOME_H
#define HP_PLAN_OUTCOME_H

#include "libhp/hp.h"
#include "libhp/plan/segment.h"

struct hp_remap_outcome {
	enum hp_backend backend; /* the first that took any pages */
	bool shared;		 /* through an image that other processes map too */
	size_t huge_bytes;
	hp_reasons reasons;
};

struct hp_outcome hp_outcome_of(const struct hp_settings *settings, const char *path,
				const struct hp_segment *segment,
				const struct hp_remap_outcome *outcome);

#endif
