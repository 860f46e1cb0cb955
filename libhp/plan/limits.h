/* Leaving out the pages that would make the process much larger. Pure. */
#ifndef HP_PLAN_LIMITS_H
#define HP_PLAN_LIMITS_H

#include "libhp/plan/segment.h"

#define HP_MAX_PAYLOADS 4

/* What the section headers say about a segment, in loaded addresses. All zeros without any. */
struct hp_contents {
	struct hp_span code; /* from its first executable section to its last */
	struct hp_span payloads[HP_MAX_PAYLOADS]; /* programs for a GPU */
	size_t nr_payloads;
};

/* Takes pages out of segment->pages, and returns why. */
hp_reasons hp_segment_limit(const struct hp_settings *settings, const struct hp_contents *contents,
			    struct hp_segment *segment);

#endif
