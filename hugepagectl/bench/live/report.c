#include "hugepagectl/bench/live/report.h"

#include "hugepagectl/bench/common/result.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"

/* If no thread is busy for so much of the time, something else than the CPU sets the rate. */
#define BUSY_FRACTION 0.75
/* Ended children count from this part of the CPU time. Less would only add their rounding. */
#define CHILDREN_FRACTION 0.25

struct report {
	const struct findings *findings;
	const struct sides *sides;
	struct result result;
	bool counts_children, is_of_bar;
	double seconds[2], cpu_seconds[2]; /* for each unit of progress; medians, by enum side */
};

static double cpu_seconds(const struct report *report, const struct turn *turn)
{
	return (turn->own_load + (report->counts_children ? turn->children_load : 0)) /
	       turn->per_second;
}

static double wall_seconds(const struct report *report, const struct turn *turn)
{
	(void)report;
	return 1 / turn->per_second;
}

/* Sets the median @cost of each side, and returns their ratio. An idle job has no pairs. */
static struct ratio compare(const struct report *report, double medians[2],
			    double (*cost)(const struct report *report, const struct turn *turn))
{
	size_t count = report->findings->nr_pairs;
	double *plain = cli_keep(calloc(3 * count, sizeof(*plain))), *huge = plain + count;
	double *ratios = huge + count;
	struct ratio ratio = { 0 };

	for (size_t i = 0; i < count; i++) {
		plain[i] = cost(report, &report->findings->pairs[i].turns[SIDE_PLAIN]);
		huge[i] = cost(report, &report->findings->pairs[i].turns[SIDE_HUGE]);
		if (plain[i] > 0 && huge[i] > 0)
			ratios[ratio.nr_pairs++] = huge[i] / plain[i];
	}
	medians[SIDE_PLAIN] = hp_stats_median(plain, count);
	medians[SIDE_HUGE] = hp_stats_median(huge, count);
	if (ratio.nr_pairs)
		ratio.estimate = hp_stats_estimate(ratios, ratio.nr_pairs);
	return ratio;
}

static void summarise(struct report *report)
{
	const struct findings *findings = report->findings;
	struct result *result = &report->result;
	double own = 0, children = 0;

	for (size_t i = 0; i < 2 * findings->nr_pairs; i++) {
		own += findings->pairs[i / 2].turns[i % 2].own_load;
		children += findings->pairs[i / 2].turns[i % 2].children_load;
	}
	report->counts_children = children > CHILDREN_FRACTION * (own + children);
	result->time = compare(report, report->seconds, wall_seconds);
	result->cpu = compare(report, report->cpu_seconds, cpu_seconds);
	report->is_of_bar = findings->pairs[findings->nr_pairs / 2].turns->start.is_of_bar;
	/* A job with a bar works towards an end, so its user waits for the clock. */
	result->is_about_cpu = !report->is_of_bar &&
			       2 * result->cpu.nr_pairs > findings->nr_pairs &&
			       findings->busiest_seconds < BUSY_FRACTION * findings->seconds;
}

static long seconds_needed(const struct report *report)
{
	return 1 + (long)(report->findings->seconds / (double)report->findings->nr_pairs *
			  (double)result_nr_needed(&report->result));
}

static json_t *describe_side(const struct report *report, enum side side)
{
	const struct side_usage *usage = &report->sides->usage[side];

	return json_pack("{sf sf sI sI}", "progress_per_second", 1 / report->seconds[side],
			 "cpu_seconds_per_unit", report->cpu_seconds[side], "code_bytes",
			 (json_int_t)usage->code_bytes, "huge_bytes",
			 (json_int_t)usage->huge_bytes);
}

static void print_json(const struct report *report)
{
	const struct result *result = &report->result;
	json_t *root = result_describe(result);

	json_object_update_new(
		root, json_pack("{so? ss sf so? sI so so}", "cpu",
				result->cpu.nr_pairs ? ratio_describe(&result->cpu) : NULL,
				"verdict_of", result->is_about_cpu ? "cpu" : "time", "seconds",
				report->findings->seconds, "seconds_needed",
				result_verdict(result) == HP_INCONCLUSIVE ?
					json_integer(seconds_needed(report)) :
					NULL,
				"memory_bytes", (json_int_t)report->sides->switching.run_bytes,
				"baseline", describe_side(report, SIDE_PLAIN), "huge",
				describe_side(report, SIDE_HUGE)));
	cli_print_json(stdout, root);
}

static void print_text(const struct report *report)
{
	size_t run_bytes = report->sides->switching.run_bytes;
	struct table table = { .alignment = "lrr" };

	table_row(&table, NULL, "SIDE\t%s PER SECOND\tCPU TIME FOR EACH\tCODE ON HUGE PAGES",
		  report->findings->has_counter ? "COUNT" :
		  report->is_of_bar		? "STEPS OF THE BAR" :
						  "LINES");
	for (enum side side = SIDE_PLAIN; side <= SIDE_HUGE; side++)
		table_row(&table, NULL, "%s\t%.2f\t%.4g ms\t%s of %s",
			  side == SIDE_HUGE ? "huge" : "plain", 1 / report->seconds[side],
			  report->cpu_seconds[side] * 1000,
			  hp_format_size(report->sides->usage[side].huge_bytes).text,
			  hp_format_size(report->sides->usage[side].code_bytes).text);
	if (report->sides->is_ours)
		putchar('\n');
	table_print(&table, stdout);
	printf("\nMemory:   %s more under 'hugepagectl run'%s\n", hp_format_size(run_bytes).text,
	       run_bytes ? ", for one copy of the code" : ", which needs no copy here");
	result_print(&report->result,
		     cli_format("%ld seconds (--seconds)", seconds_needed(report)));
}

void live_tell_of_reasons(const struct sides *sides)
{
	hp_reasons reasons = sides->switching.reasons;

	for (enum hp_reason reason = HP_OK + 1; reason < HP_NR_REASONS; reason++)
		if (reasons & HP_REASON_BIT(reason))
			cli_warn("some code was not switched (%s): %s", hp_reason_name(reason),
				 hp_reason_text(reason));
	if (reasons & HP_REASON_BIT(HP_THP_DISABLED))
		cli_warn(
			"if the program does that itself, as MariaDB does, 'hugepagectl run -- SERVER' still moves its code; to measure that, use 'hugepagectl bench -- SCRIPT' with a script that starts it, runs a fixed load and stops it");
}

int live_tell_of_no_code(const struct sides *sides)
{
	if (sides->switching.reasons || sides->refusals)
		return cli_error("none of the job's code can be switched");
	cli_warn(
		"the job has no file with a whole 2 MiB page of code, so run would change nothing; try --edges, or --delay if it was still starting");
	return EXIT_FINDING;
}

/* The job may have had other processes when each side was looked at. */
static double huge_share(const struct sides *sides, enum side side)
{
	return (double)sides->usage[side].huge_bytes / (double)(sides->usage[side].code_bytes ?: 1);
}

int live_report(const struct findings *findings, const struct sides *sides, bool as_json)
{
	struct report report = { findings, sides, .result.reach = findings->reach };
	bool are_equal = huge_share(sides, SIDE_HUGE) <= huge_share(sides, SIDE_PLAIN);

	summarise(&report);
	report.result.are_equal = are_equal;
	if (are_equal)
		cli_warn("%s, so both sides were the same",
			 sides->switching.nr_segments ?
				 "the code is on huge pages without libhp too" :
				 "no code went on huge pages");
	if ((long)sides->switching.run_bytes > findings->spare_bytes)
		cli_warn("run would leave some of this code on small pages: %s; %s",
			 hp_reason_text(HP_MEMORY_SHORT), hp_reason_remedy(HP_MEMORY_SHORT));
	if (as_json)
		print_json(&report);
	else
		print_text(&report);
	return are_equal || result_verdict(&report.result) == HP_SLOWER ? EXIT_FINDING : EXIT_FINE;
}
