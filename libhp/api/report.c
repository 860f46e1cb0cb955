#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "libhp/api/api.h"

/* Enough for thousands of libraries; calloc() makes only the used part present. */
struct hp_report {
	size_t nr_outcomes, paths_len;
	bool has_overflowed;
	struct hp_outcome outcomes[32768];
	char paths[4 << 20];
};

struct hp_report *hp_report_new(void)
{
	return calloc(1, sizeof(struct hp_report));
}

void hp_report_add(struct hp_report *report, const char *path, const struct hp_segment *segment,
		   const struct hp_result *result)
{
	/* The lowest is the most basic: the file's before the host's, the pool's before THP's. */
	enum hp_reason reason = result->reasons ? __builtin_ctzll(result->reasons) : HP_OK;
	size_t size = strlen(path) + 1;

	if (report->nr_outcomes == HP_ARRAY_SIZE(report->outcomes) ||
	    size > sizeof(report->paths) - report->paths_len) {
		report->has_overflowed = true;
		return;
	}
	report->outcomes[report->nr_outcomes++] = (struct hp_outcome){
		.path = memcpy(report->paths + report->paths_len, path, size),
		.index = segment->index,
		.kind = hp_kind_name(segment->kind),
		.address = segment->bytes.start,
		.size = hp_span_len(segment->bytes),
		.huge_bytes = result->huge_bytes,
		.backend = hp_backend_name(result->backend),
		.reason = hp_reason_name(reason),
		.explanation = hp_reason_text(reason),
		.remedy = hp_reason_remedy(reason),
		.marked = segment->marked,
		.shared = result->shared,
	};
	report->paths_len += size;
}

int hp_report_finish(struct hp_report *report, int err, struct hp_report **out)
{
	if (!err && out && report->has_overflowed)
		err = -ENOBUFS;
	if (out)
		*out = err ? NULL : report;
	if (err || !out)
		hp_report_free(report);
	return err;
}

const struct hp_outcome *hp_report_get(const struct hp_report *report, size_t position)
{
	return report && position < report->nr_outcomes ? &report->outcomes[position] : NULL;
}

void hp_report_free(struct hp_report *report)
{
	free(report);
}
