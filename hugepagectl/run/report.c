#include "hugepagectl/run/report.h"

#include <string.h>

#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/proc/logfile.h"
#include "hugepagectl/spawn/locate.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"

#define MAX_NAMED 4

/* The reasons of the backends that make an image. */
#define IMAGE_REASONS                                                                        \
	(HP_REASON_RANGE(HP_NO_HOOKS, HP_RANDOM_PHASE) |                                     \
	 HP_REASON_RANGE(HP_SHM_UNSUPPORTED, HP_MEMORY_UNKNOWN) |                            \
	 HP_REASON_RANGE(HP_UNPROVEN_FILE, HP_SHORT_LIVED) | HP_REASON_BIT(HP_HEADER_PAGE) | \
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
	struct map group_of; /* a group's index, by what makes it differ */
	struct map pids;
};

static struct group *find_group(struct report *report, const struct hp_logged_outcome *logged)
{
	const struct hp_remap_outcome *outcome = &logged->outcome;
	size_t index =
		map_index(&report->group_of, "%zu %d %zu %llx %s", logged->index, outcome->backend,
			  outcome->huge_bytes, (unsigned long long)outcome->reasons, logged->path);

	if (index == report->nr_groups) {
		*cli_append(report->groups, report->nr_groups) = (struct group){ *logged, 0 };
		report->groups[index].logged.path = cli_must(strdup(logged->path));
	}
	return &report->groups[index];
}

static void add_logged(const struct hp_logged_outcome *logged, void *context)
{
	struct report *report = context;
	struct hp_logged_outcome own = *logged;

	/* If thp has taken the segment, hide why images failed, and the other way round. */
	if (own.outcome.backend == HP_THP)
		own.outcome.reasons &= ~IMAGE_REASONS;
	else if (hp_backend_has_images(own.outcome.backend))
		own.outcome.reasons &= ~HP_THP_REASONS;
	map_index(&report->pids, "%d", logged->pid);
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

static const char *sharing_of(const struct hp_remap_outcome *outcome)
{
	if (!hp_backend_has_images(outcome->backend))
		return "";
	return outcome->shared ? " shared" : " private";
}

static void print_huge(const struct report *report)
{
	struct table table = { .alignment = "rrllr", .indent = 2 };

	for (size_t i = 0; i < report->nr_groups; i++) {
		const struct hp_logged_outcome *logged = &report->groups[i].logged;
		const struct hp_remap_outcome *outcome = &logged->outcome;

		if (!outcome->huge_bytes)
			continue;
		if (!table.nr_rows)
			table_row(&table, "FILE", "HUGE PAGES\tSEGMENT\tKIND\tBACKEND\tLOADS\t");
		table_row(&table, logged->path, "%zu\t%s\t%s\t%s%s\t%zu\t",
			  outcome->huge_bytes / HP_HUGE_SIZE, hp_format_size(logged->size).text,
			  hp_kind_name(logged->kind), hp_backend_name(outcome->backend),
			  sharing_of(outcome), report->groups[i].nr_processes);
	}
	fputs(table.nr_rows ? "On huge pages:\n" : "Nothing went on huge pages.\n", stderr);
	table_print(&table, stderr);
}

static bool has_reason(const struct group *group, enum hp_reason reason, bool is_huge)
{
	return group->logged.outcome.reasons & HP_REASON_BIT(reason) &&
	       (group->logged.outcome.huge_bytes > 0) == is_huge;
}

/* @printed has the earlier ones, since many files can have the same. */
static void print_remedy(struct map *printed, const char *remedy)
{
	if (*remedy && !(*map_at(printed, "%s", remedy))++) {
		fputs("    Remedy: ", stderr);
		cli_print_command(stderr, remedy);
	}
}

static void print_remedies(const struct report *report, enum hp_reason reason, bool is_huge)
{
	struct map printed = { 0 };

	if (!remedy_is_of_file(reason))
		print_remedy(&printed, remedy_of_host(&report->settings, &report->plan, reason));
	for (size_t i = 0; remedy_is_of_file(reason) && i < report->nr_groups; i++) {
		const struct hp_logged_outcome *logged = &report->groups[i].logged;

		if (has_reason(&report->groups[i], reason, is_huge))
			print_remedy(&printed, remedy_of_file(report->launch, reason, logged->path,
							      logged->index, logged->address));
	}
	map_free(&printed);
}

/* Prints *@heading first, and only once. */
static void print_reason(const struct report *report, enum hp_reason reason, bool is_huge,
			 const char **heading)
{
	struct table table = { .alignment = "rl", .indent = 4 };
	size_t count = 0;

	for (size_t i = 0; i < report->nr_groups; i++) {
		const struct hp_logged_outcome *logged = &report->groups[i].logged;

		if (has_reason(&report->groups[i], reason, is_huge) && ++count <= MAX_NAMED)
			table_row(&table, logged->path, "%s\t%s\t",
				  hp_format_size(logged->size).text, hp_kind_name(logged->kind));
	}
	if (!count)
		return;
	if (count > MAX_NAMED)
		table_row(&table, NULL, "\tand %zu smaller", count - MAX_NAMED);
	fprintf(stderr, "%s  %s: %s\n", *heading, hp_reason_name(reason), hp_reason_text(reason));
	*heading = "";
	table_print(&table, stderr);
	print_remedies(report, reason, is_huge);
}

/* Backwards, so that what the host lacks comes before what a file lacks. */
static void print_reasons(const struct report *report, bool is_huge, const char *heading)
{
	for (enum hp_reason reason = HP_NR_REASONS - 1; reason != HP_OK; reason--)
		print_reason(report, reason, is_huge, &heading);
}

/* A child that has lost the runtime logs nothing, so all we can see is that nothing large came. */
static void print_if_no_large_code(const struct report *report, const char *log)
{
	const char *runtime = locate_closed(locate_preload()),
		   *closed = runtime ?: locate_closed(log);

	if (report->reasons & ~HP_REASON_BIT(HP_NO_WHOLE_PAGE))
		return;
	for (size_t i = 0; i < report->nr_groups; i++)
		if (report->groups[i].logged.outcome.huge_bytes ||
		    report->groups[i].logged.size >= HP_HUGE_SIZE)
			return;
	if (closed) {
		fprintf(stderr,
			"The runtime saw no large code. %s is closed to other users,\nso a child that changes its user cannot open %s\n",
			cli_name(closed),
			runtime ? "the runtime.\n    Remedy: install libhp in /opt" :
				  "our log.\n    Remedy: unset TMPDIR");
		return;
	}
	fprintf(stderr,
		"The runtime saw no large code. If the command starts another program, the runtime did not\n"
		"reach that child: sudo, ssh and pg_ctlcluster, for example, clear the environment.\n"
		"It also does nothing, and logs nothing, once a program has added a seccomp filter.\n"
		"    Remedy: start that program itself with hugepagectl run; or ");
	if (!hostwide_is_on(""))
		fprintf(stderr, "run\n            %s%shugepagectl enable\n            and ",
			cli_sudo(), cli_bin());
	fputs("select it in " HP_CONF_PATH "\n", stderr);
}

static void print_filters(int count)
{
	if (count > 0)
		fprintf(stderr,
			"%d process%s added a seccomp filter, and went from the pool back to small pages.\n"
			"    Remedy: run with --backend thp,shm\n",
			count, count == 1 ? "" : "es");
}

void report_print(const char *log, const struct launch *launch)
{
	static struct report report;
	int result;

	report.launch = launch;
	launch_settings(launch, &report.settings);
	result = hp_logfile_read(log, add_logged, &report);
	if (report.reasons & REMEDY_NEEDS_PLAN)
		plan_of_log(launch, 1, log, &report.plan);
	if (result < 0) {
		cli_warn("cannot read %s: %s", log, strerror(-result));
		return;
	}
	if (report.nr_groups)
		qsort(report.groups, report.nr_groups, sizeof(*report.groups), by_size);
	cli_warn("report for %zu process%s", report.pids.count, report.pids.count == 1 ? "" : "es");
	print_huge(&report);
	print_reasons(&report, true, "On huge pages, with warnings:\n");
	print_reasons(&report, false, "Left on small pages:\n");
	print_if_no_large_code(&report, log);
	print_filters(result);
}
