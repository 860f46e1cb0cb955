#include "hugepagectl/launch/report.h"

#include <stdlib.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/process/logfile.h"
#include "libhp/format/format.h"

#define MAX_NAMED 4

/* One outcome of one segment, however many processes had it. */
struct group {
	struct hp_logged_outcome logged; /* owns its path */
	size_t nr_processes;
};

struct report {
	unsigned int kinds;
	struct group *groups;
	size_t nr_groups;
	json_t *group_of; /* a group's index, by what makes it differ */
	json_t *pids;
};

static struct group *find_group(struct report *report, const struct hp_logged_outcome *logged)
{
	const struct hp_remap_outcome *outcome = &logged->outcome;
	json_t *index;
	char *key;

	if (asprintf(&key, "%zu %d %zu %llx %s", logged->index, outcome->backend,
		     outcome->huge_bytes, (unsigned long long)outcome->reasons, logged->path) < 0)
		key = NULL;
	index = json_object_get(report->group_of, cli_must(key));
	if (!index) {
		index = cli_must(json_integer((json_int_t)report->nr_groups));
		json_object_set_new_nocheck(report->group_of, key, index);
		report->groups = cli_must(
			reallocarray(report->groups, report->nr_groups + 1, sizeof(struct group)));
		report->groups[report->nr_groups] = (struct group){ *logged, 0 };
		report->groups[report->nr_groups++].logged.path = cli_must(strdup(logged->path));
	}
	free(key);
	return &report->groups[json_integer_value(index)];
}

static void add_logged(const struct hp_logged_outcome *logged, void *context)
{
	struct report *report = context;
	char pid[16];

	snprintf(pid, sizeof(pid), "%d", logged->pid);
	json_object_set_new(report->pids, pid, json_true());
	if (report->kinds & 1U << logged->kind)
		find_group(report, logged)->nr_processes++;
}

static int by_size(const void *a, const void *b)
{
	const struct group *left = a, *right = b;

	return (left->logged.size < right->logged.size) - (left->logged.size > right->logged.size);
}

static void print_huge(const struct report *report)
{
	bool has_any = false;

	for (const struct group *group = report->groups; group < report->groups + report->nr_groups;
	     group++) {
		const struct hp_remap_outcome *outcome = &group->logged.outcome;

		if (!outcome->huge_bytes)
			continue;
		if (!has_any)
			fprintf(stderr, "On huge pages:\n  %10s %10s  %-6s %-12s %5s  %s\n", "HUGE",
				"OF", "KIND", "BACKEND", "LOADS", "FILE");
		has_any = true;
		fprintf(stderr, "  %10s %10s  %-6s %-4s %-7s %5zu  ",
			hp_format_size(outcome->huge_bytes).text,
			hp_format_size(group->logged.size).text, hp_kind_name(group->logged.kind),
			hp_backend_name(outcome->backend),
			outcome->backend != HP_POOL ? "" :
			outcome->shared		    ? "shared" :
						      "private",
			group->nr_processes);
		cli_print_name(stderr, group->logged.path);
		fputc('\n', stderr);
	}
	if (!has_any)
		fputs("Nothing went on huge pages.\n", stderr);
}

static void print_reason(const struct report *report, enum hp_reason reason, bool is_huge,
			 const char **heading)
{
	size_t count = 0;

	for (const struct group *group = report->groups; group < report->groups + report->nr_groups;
	     group++) {
		if (!(group->logged.outcome.reasons & HP_REASON_BIT(reason)) ||
		    (group->logged.outcome.huge_bytes > 0) != is_huge)
			continue;
		if (!count++) {
			fprintf(stderr, "%s  %s: %s\n", *heading, hp_reason_name(reason),
				hp_reason_text(reason));
			*heading = "";
		}
		if (count > MAX_NAMED)
			continue;
		fprintf(stderr, "    %10s  %-6s ", hp_format_size(group->logged.size).text,
			hp_kind_name(group->logged.kind));
		cli_print_name(stderr, group->logged.path);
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
				 .group_of = cli_must(json_object()),
				 .pids = cli_must(json_object()) };
	int err = hp_logfile_read(log, add_logged, &report);
	size_t nr_processes = json_object_size(report.pids);

	if (err)
		cli_warn("cannot read %s: %s", log, strerror(-err));
	if (report.nr_groups)
		qsort(report.groups, report.nr_groups, sizeof(*report.groups), by_size);
	cli_warn("report for %zu process%s", nr_processes, nr_processes == 1 ? "" : "es");
	print_huge(&report);
	print_reasons(&report, true, "Of those, not in the best way:\n");
	print_reasons(&report, false, "Left on small pages:\n");
	for (size_t i = 0; i < report.nr_groups; i++)
		free((char *)report.groups[i].logged.path);
	free(report.groups);
	json_decref(report.group_of);
	json_decref(report.pids);
}
