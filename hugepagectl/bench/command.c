/* hugepagectl bench: a job with and without huge pages, in interleaved pairs of runs or of turns.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/bench/common/guard.h"
#include "hugepagectl/bench/live/live.h"
#include "hugepagectl/bench/pairs.h"
#include "hugepagectl/bench/show.h"
#include "hugepagectl/bench/variables.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/spawn/holder.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

#define DEFAULT_PAIRS 20
#define MAX_PAIRS 1000000

#define MAX_SECONDS 1000000
#define MAX_PAUSE_MS 60000

struct bench {
	struct pairs pairs;
	struct live_request live;
	struct launch launch;
	bool is_live, json, help;
	const char
		*only_for[2]; /* an option that was given, and that needs is_live to be the index */
};

static const char help[] =
	"Usage:\n"
	" hugepagectl bench --live [options] -- COMMAND [ARG...]\n"
	" hugepagectl bench --live --counter SCRIPT [options] PID\n"
	" hugepagectl bench [options] -- COMMAND [ARG...]\n\n"
	"Measure what huge pages give a job.\n\n"
	"With --live the job runs once, on small and on huge pages in turns. A COMMAND is\n"
	"ended afterwards. A PID and its descendants go on as before.\n"
	"     --live            measure in that way\n"
	"     --seconds N       for how long (default: 60)\n"
	"     --counter SCRIPT  prints how much work is done (default: count COMMAND's lines)\n"
	"     --max-pause MS    the longest that a switch may stop a process (default: 50)\n\n"
	"Without it, COMMAND runs to its end 2 N + 2 times, one after the other.\n"
	" -n, --pairs N         timed pairs of runs, at least 6 (default: 20)\n"
	"     --prepare SCRIPT  run this with sh before every run, untimed\n"
	"     --baseline-env NAME=VALUE\n"
	"                       set a variable for the baseline only; may be repeated\n\n"
	"Options for both:\n"
	"     --json            print JSON\n"
	" -h, --help            show this help\n\n"
	"Options for the huge side, as for run (--live always uses shm):\n" LAUNCH_HELP "\n"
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
	case 'l':
		bench->is_live = true;
		return true;
	case 's':
		return cli_parse_number("--seconds", optarg, 1, MAX_SECONDS, &bench->live.seconds);
	case 'c':
		bench->live.counter = optarg;
		return true;
	case 'm':
		return cli_parse_number("--max-pause", optarg, 1, MAX_PAUSE_MS,
					&bench->live.max_pause_ms);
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

static const struct option options[] = {
	{ "pairs", required_argument, NULL, 'n' },
	{ "prepare", required_argument, NULL, 'p' },
	{ "baseline-env", required_argument, NULL, 'e' },
	{ "live", no_argument, NULL, 'l' },
	{ "seconds", required_argument, NULL, 's' },
	{ "counter", required_argument, NULL, 'c' },
	{ "max-pause", required_argument, NULL, 'm' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	LAUNCH_OPTIONS,
	{ 0 },
};

static bool take_options(struct bench *bench, int argc, char **argv)
{
	int option, index = 0;

	for (; (option = getopt_long(argc, argv, "+n:h", options, &index)) != -1; index = 0) {
		if (!take_option(bench, option))
			return false;
		if (option == 's' || option == 'c' || option == 'm')
			bench->only_for[true] = options[index].name;
		if (option == 'n' || option == 'p' || option == 'e' || option == LAUNCH_BACKEND ||
		    option == LAUNCH_PER_NODE || option == LAUNCH_SYMBOLS || option == LAUNCH_ALIGN)
			bench->only_for[false] = options[index].name;
	}
	return true;
}

static bool is_pid(char **operand)
{
	return *operand && **operand && !(*operand)[strspn(*operand, "0123456789")] &&
	       strcmp(operand[-1], "--") != 0;
}

static int parse(struct bench *bench, int argc, char **argv)
{
	const char *pid = NULL;
	bool is_fine = take_options(bench, argc, argv);

	/* Options may follow a PID, but not a command. */
	if (is_fine && is_pid(argv + optind)) {
		pid = argv[optind++];
		is_fine = take_options(bench, argc, argv);
	}
	if (!is_fine)
		return cli_try_help("bench");
	if (bench->help)
		return 0;
	if (bench->only_for[!bench->is_live])
		return cli_error("--%s %s --live", bench->only_for[!bench->is_live],
				 bench->is_live ? "cannot go with" : "needs");
	if (!pid == !argv[optind])
		return cli_error(
			"bench needs a command, or with --live a PID; try 'hugepagectl bench --help'");
	if (pid && !bench->live.counter)
		return cli_error(
			"a PID needs --live, and --counter with a command that prints how much work is done");
	bench->pairs.argv = bench->live.argv = pid ? NULL : argv + optind;
	bench->live.json = bench->json;
	return pid && !process_parse_pid(pid, &bench->live.pid) ? EXIT_ERROR : 0;
}

static int measure(struct bench *bench)
{
	struct pairs *pairs = &bench->pairs;
	struct hp_settings settings;
	struct result result;
	bool unfair;

	if (launch_load_profile(&bench->launch) || launch_export(&bench->launch))
		return EXIT_ERROR;
	launch_settings(&bench->launch, &settings);
	pairs->huge.has_job = holder_is_wanted(&settings);
	pairs->huge.envp = variables_copy(environ, NULL);
	if (guard_start() || pairs_warm_up(pairs))
		return EXIT_ERROR;
	/* Before the timing, which may take long, so that the user can stop it. */
	unfair = bench_warn_if_unfair(&pairs->baseline.census, &pairs->huge.census);
	if (pairs_time(pairs))
		return EXIT_ERROR;
	result = (struct result){ pairs->ratio, pairs->count, tlb_reach_probe() };
	(bench->json ? bench_show_json : bench_show_text)(pairs, &result);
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
		.live = { .seconds = LIVE_DEFAULT_SECONDS,
			  .max_pause_ms = LIVE_DEFAULT_MAX_PAUSE_MS },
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
		status = bench.is_live ? live_run(&bench.live, &bench.launch) : measure(&bench);
	free_side(&bench.pairs.baseline);
	free_side(&bench.pairs.huge);
	free(bench.pairs.prepare_envp);
	return status;
}
