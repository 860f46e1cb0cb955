#include "hugepagectl/run/report.h"

#include <stdlib.h>
#include <string.h>

#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/proc/logfile.h"
#include "hugepagectl/util/cli.h"
#include "libhp/format/format.h"

#define MAX_NAMED 4
#define REASONS(first, last) (HP_REASON_BIT((last) + 1) - HP_REASON_BIT(first))
#define THP_REASONS REASONS(HP_THP_OFF, HP_THP_SHORT)
#define IMAGE_REASONS                                                                             \
	(REASONS(HP_NO_HOOKS, HP_RANDOM_PHASE) | REASONS(HP_SHM_UNSUPPORTED, HP_MEMORY_UNKNOWN) | \
	 REASONS(HP_UNPROVEN_FILE, HP_SHORT_LIVED) | HP_REASON_BIT(HP_HEADER_PAGE) |              \
	 HP_REASON_BIT(HP_EXEC_ONLY))

/* One outcome of one segment, however many processes had it. */
struct group {
	struct hp_logged_outcome logged; /* owns its path */
	size_t nr_processes;
};

struct report {
	const struct launch *launch;
	struct hp_settings settings;
	struct plan plan;   /* empty unless a remedy needs it */
	hp_reasons reasons; /* of all groups */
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
	struct hp_logged_outcome own = *logged;
	char pid[16];

	/* Where thp or an image has taken the segment, the other is not missed. */
	if (own.outcome.backend == HP_THP)
		own.outcome.reasons &= ~IMAGE_REASONS;
	else if (hp_backend_has_images(own.outcome.backend))
		own.outcome.reasons &= ~THP_REASONS;
	snprintf(pid, sizeof(pid), "%d", logged->pid);
	json_object_set_new(report->pids, pid, json_true());
	/* Whoever has marked data expects it to move. */
	if (own.outcome.reasons & HP_REASON_BIT(HP_MARKED_DATA))
		own.outcome.reasons = HP_REASON_BIT(HP_MARKED_DATA);
	else if (!(report->settings.kinds & 1U << own.kind))
		return;
	find_group(report, &own)->nr_processes++;
	report->reasons |= own.outcome.reasons;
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
			fprintf(stderr, "On huge pages:\n  %10s %10s  %-6s %-12s %5s  %s\n",
				"HUGE PAGES", "SEGMENT", "KIND", "BACKEND", "LOADS", "FILE");
		has_any = true;
		fprintf(stderr, "  %10zu %10s  %-6s %-4s %-7s %5zu  ",
			outcome->huge_bytes / HP_HUGE_SIZE, hp_format_size(group->logged.size).text,
			hp_kind_name(group->logged.kind), hp_backend_name(outcome->backend),
			!hp_backend_has_images(outcome->backend) ? "" :
			outcome->shared				 ? "shared" :
								   "private",
			group->nr_processes);
		cli_print_name(stderr, group->logged.path);
		fputc('\n', stderr);
	}
	if (!has_any)
		fputs("Nothing went on huge pages.\n", stderr);
}

static bool has_reason(const struct group *group, enum hp_reason reason, bool is_huge)
{
	return group->logged.outcome.reasons & HP_REASON_BIT(reason) &&
	       (group->logged.outcome.huge_bytes > 0) == is_huge;
}

/* Frees @remedy. @printed has the earlier ones, since many files can have the same. */
static void print_remedy(json_t *printed, char *remedy)
{
	if (*remedy && !json_object_get(printed, remedy)) {
		json_object_set_new_nocheck(printed, remedy, json_true());
		fputs("    Remedy: ", stderr);
		cli_print_command(stderr, remedy);
	}
	free(remedy);
}

static void print_remedies(const struct report *report, enum hp_reason reason, bool is_huge)
{
	json_t *printed = cli_must(json_object());

	if (!remedy_is_of_file(reason))
		print_remedy(printed, remedy_of_host(&report->settings, &report->plan, reason));
	for (size_t i = 0; remedy_is_of_file(reason) && i < report->nr_groups; i++) {
		const struct hp_logged_outcome *logged = &report->groups[i].logged;

		if (has_reason(&report->groups[i], reason, is_huge))
			print_remedy(printed, remedy_of_file(report->launch, reason, logged->path,
							     logged->index, logged->address));
	}
	json_decref(printed);
}

static void print_reason(const struct report *report, enum hp_reason reason, bool is_huge,
			 const char **heading)
{
	size_t count = 0;

	for (const struct group *group = report->groups; group < report->groups + report->nr_groups;
	     group++) {
		if (!has_reason(group, reason, is_huge))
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
	if (count)
		print_remedies(report, reason, is_huge);
}

/* Backwards, so that what the host lacks comes before what a file lacks. */
static void print_reasons(const struct report *report, bool is_huge, const char *heading)
{
	for (enum hp_reason reason = HP_NR_REASONS - 1; reason != HP_OK; reason--)
		print_reason(report, reason, is_huge, &heading);
}

/* A child that has lost the runtime logs nothing, so all we can see is that nothing large came. */
static void print_reach(const struct report *report)
{
	if (report->reasons & ~HP_REASON_BIT(HP_NO_WHOLE_PAGE))
		return;
	for (size_t i = 0; i < report->nr_groups; i++)
		if (report->groups[i].logged.outcome.huge_bytes ||
		    report->groups[i].logged.size >= HP_HUGE_SIZE)
			return;
	fprintf(stderr,
		"The runtime saw no large code. If the command starts another program, the runtime did not\n"
		"reach that child: sudo, ssh and pg_ctlcluster, for example, clear the environment.\n"
		"It also does nothing, and logs nothing, once a program has added a seccomp filter.\n"
		"    Remedy: start that program itself with hugepagectl run; or %sselect it in " HP_CONF_PATH
		"\n",
		hostwide_is_on("") ? "" : "run 'sudo hugepagectl enable', and\n            ");
}

static void plan_if_needed(struct report *report, const char *log)
{
	for (enum hp_reason reason = HP_OK; reason < HP_NR_REASONS; reason++) {
		if (report->reasons & HP_REASON_BIT(reason) && remedy_needs_plan(reason)) {
			plan_of_log(report->launch, 1, log, &report->plan);
			return;
		}
	}
}

void report_print(const char *log, const struct launch *launch)
{
	struct report report = { .launch = launch,
				 .group_of = cli_must(json_object()),
				 .pids = cli_must(json_object()) };
	size_t nr_processes;
	int err;

	launch_settings(launch, &report.settings);
	err = hp_logfile_read(log, add_logged, &report);
	nr_processes = json_object_size(report.pids);
	plan_if_needed(&report, log);
	if (err)
		cli_warn("cannot read %s: %s", log, strerror(-err));
	if (report.nr_groups)
		qsort(report.groups, report.nr_groups, sizeof(*report.groups), by_size);
	cli_warn("report for %zu process%s", nr_processes, nr_processes == 1 ? "" : "es");
	print_huge(&report);
	print_reasons(&report, true, "On huge pages, with warnings:\n");
	print_reasons(&report, false, "Left on small pages:\n");
	print_reach(&report);
	plan_free(&report.plan);
	for (size_t i = 0; i < report.nr_groups; i++)
		free((char *)report.groups[i].logged.path);
	free(report.groups);
	json_decref(report.group_of);
	json_decref(report.pids);
}
