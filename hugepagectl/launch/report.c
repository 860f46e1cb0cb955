#include "hugepagectl/launch/report.h"

#include <stdlib.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/process/logfile.h"
#include "libhp/format/format.h"

#define MAX_NAMED 4

/* One outcome of one segment, however many processes had it. */
struct row {
	struct hp_log_record record; /* owns its path */
	size_t nr_processes;
};

struct report {
	unsigned int kinds;
	struct row *rows;
	size_t nr_rows;
	json_t *row_of; /* a row's index, by what makes it differ */
	json_t *pids;
};

static struct row *find_row(struct report *report, const struct hp_log_record *record)
{
	const struct hp_result *result = &record->result;
	json_t *index;
	char *key;

	if (asprintf(&key, "%zu %d %zu %llx %s", record->index, result->backend, result->huge_bytes,
		     (unsigned long long)result->reasons, record->path) < 0)
		key = NULL;
	index = json_object_get(report->row_of, cli_must(key));
	if (!index) {
		index = cli_must(json_integer((json_int_t)report->nr_rows));
		json_object_set_new_nocheck(report->row_of, key, index);
		report->rows = cli_must(
			reallocarray(report->rows, report->nr_rows + 1, sizeof(struct row)));
		report->rows[report->nr_rows] = (struct row){ *record, 0 };
		report->rows[report->nr_rows++].record.path = cli_must(strdup(record->path));
	}
	free(key);
	return &report->rows[json_integer_value(index)];
}

static void add_record(const struct hp_log_record *record, void *context)
{
	struct report *report = context;
	char pid[16];

	snprintf(pid, sizeof(pid), "%d", record->pid);
	json_object_set_new(report->pids, pid, json_true());
	if (report->kinds & 1U << record->kind)
		find_row(report, record)->nr_processes++;
}

static int by_size(const void *a, const void *b)
{
	const struct row *left = a, *right = b;

	return (left->record.size < right->record.size) - (left->record.size > right->record.size);
}

static void print_huge(const struct report *report)
{
	bool has_any = false;

	for (const struct row *row = report->rows; row < report->rows + report->nr_rows; row++) {
		const struct hp_result *result = &row->record.result;

		if (!result->huge_bytes)
			continue;
		if (!has_any)
			fprintf(stderr, "On huge pages:\n  %10s %10s  %-6s %-12s %5s  %s\n", "HUGE",
				"OF", "KIND", "BACKEND", "LOADS", "FILE");
		has_any = true;
		fprintf(stderr, "  %10s %10s  %-6s %-4s %-7s %5zu  ",
			hp_format_size(result->huge_bytes).text,
			hp_format_size(row->record.size).text, hp_kind_name(row->record.kind),
			hp_backend_name(result->backend),
			result->backend != HP_POOL ? "" :
			result->shared		   ? "shared" :
						     "private",
			row->nr_processes);
		cli_print_name(stderr, row->record.path);
		fputc('\n', stderr);
	}
	if (!has_any)
		fputs("Nothing went on huge pages.\n", stderr);
}

static void print_reason(const struct report *report, enum hp_reason reason, bool is_huge,
			 const char **heading)
{
	size_t count = 0;

	for (const struct row *row = report->rows; row < report->rows + report->nr_rows; row++) {
		if (!(row->record.result.reasons & HP_REASON_BIT(reason)) ||
		    (row->record.result.huge_bytes > 0) != is_huge)
			continue;
		if (!count++) {
			fprintf(stderr, "%s  %s: %s\n", *heading, hp_reason_name(reason),
				hp_reason_text(reason));
			*heading = "";
		}
		if (count > MAX_NAMED)
			continue;
		fprintf(stderr, "    %10s  %-6s ", hp_format_size(row->record.size).text,
			hp_kind_name(row->record.kind));
		cli_print_name(stderr, row->record.path);
		fputc('\n', stderr);
	}
	if (count > MAX_NAMED)
		fprintf(stderr, "    %10s  and %zu smaller\n", "", count - MAX_NAMED);
	if (count && *hp_reason_remedy(reason))
		fprintf(stderr, "    Remedy: %s\n", hp_reason_remedy(reason));
}

/* Backwards, so that what the host lacks comes before what a file lacks. */
static void print_reasons(const struct report *report, bool is_huge, const char *heading)
{
	for (enum hp_reason reason = HP_NR_REASONS - 1; reason != HP_OK; reason--)
		print_reason(report, reason, is_huge, &heading);
}

void report_print(const char *log, const struct hp_settings *settings)
{
	struct report report = { .kinds = settings->kinds,
				 .row_of = cli_must(json_object()),
				 .pids = cli_must(json_object()) };
	int err = hp_logfile_read(log, add_record, &report);
	size_t nr_processes = json_object_size(report.pids);

	if (err)
		cli_warn("cannot read %s: %s", log, strerror(-err));
	if (report.nr_rows)
		qsort(report.rows, report.nr_rows, sizeof(*report.rows), by_size);
	cli_warn("report for %zu process%s", nr_processes, nr_processes == 1 ? "" : "es");
	print_huge(&report);
	print_reasons(&report, true, "Of those, not in the best way:\n");
	print_reasons(&report, false, "Left on small pages:\n");
	for (size_t i = 0; i < report.nr_rows; i++)
		free((char *)report.rows[i].record.path);
	free(report.rows);
	json_decref(report.row_of);
	json_decref(report.pids);
}
