#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "libhp/api/api.h"

/* Enough for thousands of libraries; only the used part takes memory. */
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

void hp_report_add(const struct hp_outcome *outcome, void *context)
{
	struct hp_report *report = context;
	size_t size = strlen(outcome->path) + 1;

	if (report->nr_outcomes == HP_ARRAY_SIZE(report->outcomes) ||
	    size > sizeof(report->paths) - report->paths_len) {
		report->has_overflowed = true;
		return;
	}
	report->outcomes[report->nr_outcomes] = *outcome;
	report->outcomes[report->nr_outcomes++].path =
		memcpy(report->paths + report->paths_len, outcome->path, size);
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
