/* hugepagectl bench: a command with and without huge pages, in interleaved pairs. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/bench/common/guard.h"
#include "hugepagectl/bench/pairs.h"
#include "hugepagectl/bench/variables.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "hugepagectl/util/shell.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"

#define DEFAULT_PAIRS 20
#define MAX_PAIRS 1000000

struct bench {
	struct pairs pairs;
	struct launch launch;
	bool json, help;
};

static const char help[] =
	"Usage:\n"
	" hugepagectl bench [options] -- COMMAND [ARG...]\n\n"
	"Time a command with and without huge pages, in interleaved pairs.\n\n"
	"COMMAND runs to its end 2 N + 2 times, one after the other.\n\n"
	"Options:\n"
	" -n, --pairs N         timed pairs of runs, at least 6 (default: 20)\n"
	"     --prepare SCRIPT  run this with sh before every run, untimed\n"
	"     --baseline-env NAME=VALUE\n"
	"                       set a variable for the baseline only; may be repeated\n"
	"     --json            print JSON\n"
	" -h, --help            show this help\n\n"
	"Options for the huge side, as for run:\n" LAUNCH_HELP "\n"
	"Exit status: 0 faster, no difference or inconclusive; 1 slower, no code went on\n"
	"huge pages, or the baseline was huge too; 2 an error, or COMMAND failed.\n";

static bool set_variable(struct pairs_side *side, char *assignment)
{
	char **before = side->envp;

	if (assignment[0] == '=' || !strchr(assignment, '=')) {
		cli_warn("--baseline-env takes NAME=VALUE, not '%s'", assignment);
		return false;
	}
	side->envp = variables_copy(before, assignment);
	free(before);
	return true;
}

static bool take_option(struct bench *bench, int option)
{
	switch (option) {
	case 'n':
		return cli_parse_number("--pairs", optarg, HP_STATS_MIN_VALUES, MAX_PAIRS,
					&bench->pairs.count);
	case 'e':
		return set_variable(&bench->pairs.baseline, optarg);
	case 'p':
		bench->pairs.prepare = optarg;
		return true;
	case 'j':
		bench->json = true;
		return true;
	case 'h':
		bench->help = true;
		return true;
	default:
		return launch_option(&bench->launch, option, optarg);
	}
}

static int parse(struct bench *bench, int argc, char **argv)
{
	static const struct option options[] = {
		{ "pairs", required_argument, NULL, 'n' },
		{ "prepare", required_argument, NULL, 'p' },
		{ "baseline-env", required_argument, NULL, 'e' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		LAUNCH_OPTIONS,
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "+n:h", options, NULL)) != -1)
		if (!take_option(bench, option))
			return cli_try_help("bench");
	bench->pairs.argv = argv + optind;
	if (optind == argc && !bench->help)
		return cli_error("bench needs a command; try 'hugepagectl bench --help'");
	return 0;
}

static json_t *describe_files(const struct hp_census *census)
{
	json_t *files = cli_must(json_array());

	for (size_t i = 0; i < census->nr_files; i++)
		if (census->files[i].huge_bytes)
			json_array_append_new(files, hp_json_name(census->files[i].path));
	return files;
}

static json_t *number_or_null(bool is_known, json_int_t number)
{
	return is_known ? json_integer(number) : json_null();
}

static json_t *describe_side(const struct pairs_side *side)
{
	const struct hp_census *census = &side->census;

	return json_pack("{sf so so so so}", "seconds", side->seconds, "itlb_misses",
			 number_or_null(side->nr_misses >= 0, side->nr_misses), "code_bytes",
			 number_or_null(census->is_known, census->code_bytes), "huge_bytes",
			 number_or_null(census->is_known, census->huge_bytes), "huge_files",
			 census->is_known ? describe_files(census) : json_null());
}

static void print_json(const struct pairs *pairs)
{
	struct hp_estimate ratio = pairs->ratio;
	enum hp_verdict verdict = hp_stats_verdict(ratio);
	json_t *nr_needed = number_or_null(verdict == HP_INCONCLUSIVE,
					   (json_int_t)hp_stats_nr_needed(ratio, pairs->count));
	json_t *root = cli_must(json_pack(
		"{sI sf sf sf ss sf so so so}", "pairs", (json_int_t)pairs->count, "ratio",
		ratio.median, "ratio_low", ratio.low, "ratio_high", ratio.high, "verdict",
		hp_verdict_name(verdict), "bound", hp_stats_bound(ratio), "pairs_needed", nr_needed,
		"baseline", describe_side(&pairs->baseline), "huge", describe_side(&pairs->huge)));

	cli_print_json(stdout, root);
}

static void add_side(struct table *table, const char *name, const struct pairs_side *side)
{
	bool is_short = side->seconds < 1;
	char misses[24] = "no counter", code[48] = "unknown";

	if (side->nr_misses >= 0)
		snprintf(misses, sizeof(misses), "%lld", side->nr_misses);
	if (side->census.is_known)
		snprintf(code, sizeof(code), "%s of %s",
			 hp_format_size(side->census.huge_bytes).text,
			 hp_format_size(side->census.code_bytes).text);
	table_row(table, code, "%s\t%.3f %s\t%s\t", name, side->seconds * (is_short ? 1000 : 1),
		  is_short ? "ms" : "s", misses);
}

static void print_verdict(const struct pairs *pairs)
{
	struct hp_estimate ratio = pairs->ratio;
	enum hp_verdict verdict = hp_stats_verdict(ratio);

	printf("Verdict:  %s", hp_verdict_name(verdict));
	if (verdict == HP_NO_DIFFERENCE)
		/* Rounded up, so that the sentence stays true. */
		printf(" larger than %.1f%%\n", ceil(hp_stats_bound(ratio) * 1000) / 10);
	else if (verdict == HP_INCONCLUSIVE)
		printf("; it would take about %zu pairs (-n)\n",
		       hp_stats_nr_needed(ratio, pairs->count));
	else
		printf("; the huge side takes %.1f%% %s time\n", fabs(ratio.median - 1) * 100,
		       verdict == HP_FASTER ? "less" : "more");
}

static void print_text(const struct pairs *pairs)
{
	struct hp_estimate ratio = pairs->ratio;
	struct table table = { .alignment = "lrr" };

	table_row(&table, NULL, "SIDE\tMEDIAN TIME\tITLB MISSES\tCODE ON HUGE PAGES");
	add_side(&table, "baseline", &pairs->baseline);
	add_side(&table, "huge", &pairs->huge);
	table_print(&table, stdout);
	printf("\nRatio:    %.3f (95%% interval %.3f to %.3f, %ld pairs)\n", ratio.median,
	       ratio.low, ratio.high, pairs->count);
	print_verdict(pairs);
}

static void warn_of_huge_baseline(const struct hp_census *baseline)
{
	cli_warn("the baseline already has %s of code on huge pages, which hides the gain",
		 hp_format_size(baseline->huge_bytes).text);
	cli_warn(
		"the page cache keeps a file huge for everyone, after the thp backend or an install;");
	cli_warn("end the programs that use these files, and drop the files from the page cache:");
	fputs("    sync\n", stderr);
	for (size_t i = 0; i < baseline->nr_files; i++) {
		char *word = cli_must(hp_shell_quote(baseline->files[i].path));

		if (baseline->files[i].huge_bytes) {
			fputs("    dd iflag=nocache count=0 status=none if=", stderr);
			cli_print_command(stderr, word);
		}
		free(word);
	}
	cli_warn(
		"then measure without thp; that is the default, unless HUGEPAGE_BACKEND or --backend names it");
}

/* Warns when the two sides do not compare small pages with huge ones. Whether it has warned. */
static bool warn_if_unfair(const struct hp_census *baseline, const struct hp_census *huge)
{
	bool none_huge = huge->is_known && !huge->huge_bytes;
	bool both_huge = baseline->huge_bytes > 0;

	if (none_huge)
		cli_warn("no code went on huge pages; 'hugepagectl run --report' tells why");
	if (both_huge)
		warn_of_huge_baseline(baseline);
	return none_huge || both_huge;
}

static int measure(struct bench *bench)
{
	struct pairs *pairs = &bench->pairs;
	bool unfair;

	if (launch_load_profile(&bench->launch) || launch_export(&bench->launch))
		return EXIT_ERROR;
	pairs->huge.envp = variables_copy(environ, NULL);
	if (guard_start() || pairs_warm_up(pairs))
		return EXIT_ERROR;
	/* Before the timing, which may take long, so that the user can stop it. */
	unfair = warn_if_unfair(&pairs->baseline.census, &pairs->huge.census);
	if (pairs_time(pairs))
		return EXIT_ERROR;
	if (bench->json)
		print_json(pairs);
	else
		print_text(pairs);
	return hp_stats_verdict(pairs->ratio) == HP_SLOWER || unfair ? EXIT_FINDING : EXIT_FINE;
}

static void free_side(struct pairs_side *side)
{
	free(side->envp);
	hp_census_free(&side->census);
}

int cmd_bench(int argc, char **argv)
{
	/* Copies, because launch_export() changes our own environment for the huge side. */
	struct bench bench = {
		.launch.avoids_thp = true,
		.pairs.count = DEFAULT_PAIRS,
		.pairs.prepare_envp = variables_copy(environ, NULL),
		.pairs.baseline = { .title = "in the baseline",
				    .envp = variables_copy(environ, NULL) },
		.pairs.huge = { .title = "on the huge side" },
	};
	int status;

	/* Or libhp.conf could put the baseline on huge pages too. */
	if (hostwide_is_on("")) {
		set_variable(&bench.pairs.baseline, (char *)"LD_HUGEPAGE_LIB=0");
		set_variable(&bench.pairs.baseline, (char *)"HUGEPAGE_INHERIT=1");
	}
	status = parse(&bench, argc, argv);
	if (!status && bench.help)
		fputs(help, stdout);
	else if (!status)
		status = measure(&bench);
	free_side(&bench.pairs.baseline);
	free_side(&bench.pairs.huge);
	free(bench.pairs.prepare_envp);
	return status;
}
