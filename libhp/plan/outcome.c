#include "libhp/plan/outcome.h"

struct hp_outcome hp_outcome_of(const struct hp_settings *settings, const char *path,
				const struct hp_segment *segment,
				const struct hp_remap_outcome *outcome)
{
	enum hp_reason reason = hp_reason_first(outcome->reasons);

	return (struct hp_outcome){
		.path = path,
		.index = segment->index,
		.kind = hp_kind_name(segment->kind),
		.address = segment->bytes.start,
		.size = hp_span_len(segment->bytes),
		.huge_bytes = outcome->huge_bytes,
		.backend = hp_backend_name(outcome->backend),
		.reason = hp_reason_name(reason),
		.explanation = hp_reason_text(reason),
		.remedy = hp_reason_remedy_under(settings, reason),
		.marked = segment->marked,
		.shared = outcome->shared,
	};
}
