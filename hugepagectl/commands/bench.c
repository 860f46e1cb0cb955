/* hugepagectl bench: a command with and without huge pages, in interleaved pairs. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/bench_report.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/launch/launch.h"
#include "hugepagectl/measure/census.h"
#include "hugepagectl/measure/stats.h"

#define DEFAULT_PAIRS 20
#define MAX_PAIRS 1000000

struct side {
	const char *title;
	char **envp;
	json_t *census;		  /* NULL when unknown */
	double *seconds, *misses; /* one for each pair */
};

struct bench {
	char **argv;
	long nr_pairs;
	char *prepare;
	bool json, help;
	struct launch launch;
	char **own_envp; /* as we were started */
	struct side baseline, huge;
};

static const char help[] =
	"Usage:\n"
	" hugepagectl bench [options] -- COMMAND [ARG...]\n\n"
	"Time a command with and without huge pages, in interleaved pairs.\n\n"
	"Options:\n"
	" -n, --pairs N         timed pairs of runs, at least 6 (default: 20)\n"
	"     --prepare SCRIPT  run this with sh before every run, untimed\n"
	"     --baseline-env NAME=VALUE\n"
	"                       set a variable for the baseline only; may be repeated\n"
	"     --json            print JSON\n"
	" -h, --help            show this help\n\n"
	"Options for the huge side, as for run:\n" LAUNCH_HELP "\n"
	"Exit status: 0 faster or no measurable difference; 1 slower, no code went on\n"
	"huge pages, or the baseline was huge too; 2 an error, or COMMAND failed.\n";

/* A new array of @envp's strings, with @assignment, if any, in place of its variable. */
static char **copy_environment(char *const *envp, char *assignment)
{
	size_t name_len = assignment ? strcspn(assignment, "=") + 1 : 0;
	size_t len = 0;
	char **copy;

	while (envp[len])
		len++;
	copy = cli_must(calloc(len + 2, sizeof(*copy)));
	for (len = 0; *envp; envp++)
		if (!assignment || strncmp(*envp, assignment, name_len) != 0)
			copy[len++] = *envp;
	copy[len] = assignment;
	return copy;
}

static bool set_variable(struct side *side, char *assignment)
{
	char **before = side->envp;

	if (assignment[0] == '=' || !strchr(assignment, '=')) {
		cli_warn("--baseline-env takes NAME=VALUE, not '%s'", assignment);
		return false;
	}
	side->envp = copy_environment(before, assignment);
	free(before);
	return true;
}

static bool take_option(struct bench *bench, int option)
{
	switch (option) {
	case 'n':
		return cli_parse_number("--pairs", optarg, HP_STATS_MIN_VALUES, MAX_PAIRS,
					&bench->nr_pairs);
	case 'e':
		return set_variable(&bench->baseline, optarg);
	case 'p':
		bench->prepare = optarg;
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
	bench->argv = argv + optind;
	if (optind == argc && !bench->help)
		return cli_error("bench needs a command; try 'hugepagectl bench --help'");
	return 0;
}

/* Shows @done of the pairs on a terminal; a negative number clears the line. */
static void show_progress(const struct bench *bench, long done)
{
	if (!isatty(STDERR_FILENO))
		return;
	fputs("\r\033[K", stderr);
	if (done >= 0)
		fprintf(stderr, "%ld of %ld pairs", done, bench->nr_pairs);
}

/* Runs @command, which must succeed: the time of a failed run means nothing. */
static int run_checked(const struct bench *bench, const struct hp_command *command,
		       const char *title, struct hp_sample *sample)
{
	int err = hp_sample_take(command, &hp_itlb_misses, sample);

	if (!err && !sample->status)
		return 0;
	show_progress(bench, -1);
	if (err)
		return cli_error("cannot run %s: %s", command->argv[0], strerror(-err));
	if (WIFSIGNALED(sample->status))
		return cli_error("%s was killed (%s) %s", command->argv[0],
				 strsignal(WTERMSIG(sample->status)), title);
	return cli_error("%s exited with %d %s; bench needs every run to succeed", command->argv[0],
			 WEXITSTATUS(sample->status), title);
}

static int prepare(const struct bench *bench)
{
	char *argv[] = { (char *)"sh", (char *)"-c", bench->prepare, NULL };
	struct hp_command command = { argv, bench->own_envp, .shows_errors = true };
	struct hp_sample sample;

	return bench->prepare ? run_checked(bench, &command, "in --prepare", &sample) : 0;
}

/* The untimed run that fills the caches also tells how much code is huge. */
static int warm_up(const struct bench *bench, struct side *side)
{
	struct hp_command command = { bench->argv, side->envp, .shows_errors = false };
	struct hp_sample sample;

	if (prepare(bench))
		return EXIT_ERROR;
	side->census = hp_census_take(&command);
	if (side->census)
		return 0;
	/* Either the command fails anyway, and its own message helps, or tracing is to blame. */
	command.shows_errors = true;
	if (prepare(bench) || run_checked(bench, &command, side->title, &sample))
		return EXIT_ERROR;
	cli_warn("%s cannot be traced %s, so how much code is huge stays unknown", bench->argv[0],
		 side->title);
	return 0;
}

static int time_run(const struct bench *bench, struct side *side, long pair)
{
	struct hp_command command = { bench->argv, side->envp, .shows_errors = false };
	struct hp_sample sample;

	if (prepare(bench) || run_checked(bench, &command, side->title, &sample))
		return EXIT_ERROR;
	side->seconds[pair] = sample.seconds;
	side->misses[pair] = sample.events;
	return 0;
}

/* The sides take turns to go first, so that drift and warm caches favour neither. */
static int time_pairs(struct bench *bench)
{
	struct side *sides[] = { &bench->baseline, &bench->huge };

	for (size_t i = 0; i < 2; i++) {
		sides[i]->seconds = cli_must(calloc(bench->nr_pairs, sizeof(double)));
		sides[i]->misses = cli_must(calloc(bench->nr_pairs, sizeof(double)));
	}
	for (long pair = 0; pair < bench->nr_pairs; pair++) {
		show_progress(bench, pair);
		if (time_run(bench, sides[pair % 2], pair) ||
		    time_run(bench, sides[1 - pair % 2], pair))
			return EXIT_ERROR;
	}
	show_progress(bench, -1);
	return 0;
}

static struct hp_estimate estimate_ratio(const struct bench *bench)
{
	double *ratios = cli_must(calloc(bench->nr_pairs, sizeof(*ratios)));
	struct hp_estimate ratio;

	for (long pair = 0; pair < bench->nr_pairs; pair++)
		ratios[pair] = bench->huge.seconds[pair] / bench->baseline.seconds[pair];
	ratio = hp_stats_estimate(ratios, bench->nr_pairs);
	free(ratios);
	return ratio;
}

static json_t *median_count(double *counts, long nr_counts)
{
	for (long i = 0; i < nr_counts; i++)
		if (isnan(counts[i]))
			return json_null();
	return json_integer(llround(hp_stats_median(counts, nr_counts)));
}

/* Sorts the samples, which unpairs them. */
static json_t *describe_side(struct side *side, long nr_pairs)
{
	json_t *object = cli_must(json_pack("{sf so sn sn sn}", "seconds",
					    hp_stats_median(side->seconds, nr_pairs), "itlb_misses",
					    median_count(side->misses, nr_pairs), "code_bytes",
					    "huge_bytes", "huge_files"));

	json_object_update(object, side->census);
	return object;
}

static enum hp_verdict report(struct bench *bench)
{
	struct hp_estimate ratio = estimate_ratio(bench);
	enum hp_verdict verdict = hp_stats_verdict(ratio);
	json_t *result =
		cli_must(json_pack("{sI sf sf sf ss}", "pairs", (json_int_t)bench->nr_pairs,
				   "ratio", ratio.median, "ratio_low", ratio.low, "ratio_high",
				   ratio.high, "verdict", hp_verdict_name(verdict)));

	json_object_set_new(result, "baseline", describe_side(&bench->baseline, bench->nr_pairs));
	json_object_set_new(result, "huge", describe_side(&bench->huge, bench->nr_pairs));
	if (bench->json)
		cli_print_json(stdout, result);
	else
		bench_print(result);
	json_decref(result);
	return verdict;
}

static int measure(struct bench *bench)
{
	bool unfair;

	if (launch_export(&bench->launch, bench->argv))
		return EXIT_ERROR;
	bench->huge.envp = copy_environment(environ, NULL);
	/* An ignored SIGCHLD is inherited, and would discard the exit statuses. */
	signal(SIGCHLD, SIG_DFL);
	/* The baseline second, to see what the huge side has done to the page cache. */
	if (warm_up(bench, &bench->huge) || warm_up(bench, &bench->baseline))
		return EXIT_ERROR;
	unfair = bench_warn(bench->baseline.census, bench->huge.census);
	if (time_pairs(bench))
		return EXIT_ERROR;
	return report(bench) == HP_SLOWER || unfair ? EXIT_FINDING : EXIT_FINE;
}

static void free_side(struct side *side)
{
	free(side->envp);
	free(side->seconds);
	free(side->misses);
	json_decref(side->census);
}

int cmd_bench(int argc, char **argv)
{
	struct bench bench = {
		.nr_pairs = DEFAULT_PAIRS,
		.own_envp = copy_environment(environ, NULL),
		.baseline = { .title = "in the baseline", .envp = copy_environment(environ, NULL) },
		.huge = { .title = "on the huge side" },
	};
	int status = parse(&bench, argc, argv);

	if (!status && bench.help)
		fputs(help, stdout);
	else if (!status)
		status = measure(&bench);
	free_side(&bench.baseline);
	free_side(&bench.huge);
	free(bench.own_envp);
	return status;
}
