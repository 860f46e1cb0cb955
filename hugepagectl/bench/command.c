/* hugepagectl bench: a job with and without huge pages, in pairs of runs or of turns. */
#include <string.h>
#include <unistd.h>

#include "hugepagectl/bench/common/guard.h"
#include "hugepagectl/bench/live/live.h"
#include "hugepagectl/bench/pairs.h"
#include "hugepagectl/bench/show.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/spawn/holder.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "libhp/base/span.h"

#define DEFAULT_PAIRS 20
#define MAX_PAIRS 1000000
#define DEFAULT_SECONDS 60
#define MAX_SECONDS 1000000
#define DEFAULT_MAX_PAUSE_MS 50
#define MAX_PAUSE_MS 60000

/* It lasts until the process exits, with all that is measured. */
struct bench {
	struct pairs pairs;
	struct live_request live;
	struct launch launch;
	bool is_live, has_variable;
};

static void set_variable(struct pairs_side *side, const char *assignment)
{
	char **before = side->envp;

	side->envp = hp_environment_with(before, (char *)assignment);
	free(before);
}

static bool take_variable(const struct cli_option *option, const char *value)
{
	struct bench *bench = option->context;
	bool is_valid = *value != '=' && strchr(value, '=');

	bench->has_variable = true;
	if (is_valid)
		set_variable(&bench->pairs.baseline, value);
	else
		cli_warn("--baseline-env takes NAME=VALUE, not '%s'", value);
	return is_valid;
}

/* An option that was given, and that belongs to the other way of measuring; or NULL. */
static const char *misplaced_option(const struct bench *bench)
{
	const char *const *values = bench->launch.values;
	const struct {
		const char *name;
		bool is_given, is_of_live;
	} options[] = {
		{ "seconds", bench->live.seconds, true },
		{ "delay", bench->live.delay, true },
		{ "counter", bench->live.counter, true },
		{ "max-pause", bench->live.max_pause_ms, true },
		{ "pairs", bench->pairs.count, false },
		{ "prepare", bench->pairs.prepare, false },
		{ "baseline-env", bench->has_variable, false },
		{ "backend", values[HP_VAR_BACKEND], false },
		{ "per-node", values[HP_VAR_NUMA], false },
		{ "symbols", values[HP_VAR_SYMBOLS], false },
		{ "align", values[HP_VAR_ALIGN], false },
	};

	for (size_t i = 0; i < HP_ARRAY_SIZE(options); i++)
		if (options[i].is_given && options[i].is_of_live != bench->is_live)
			return options[i].name;
	return NULL;
}

static bool is_pid(char **operand)
{
	return *operand && **operand && !(*operand)[strspn(*operand, "0123456789")] &&
	       strcmp(operand[-1], "--") != 0;
}

static int take_operands(struct bench *bench, const char *pid, char **command)
{
	const char *misplaced = misplaced_option(bench);

	if (misplaced)
		return cli_error("--%s %s --live", misplaced,
				 bench->is_live ? "cannot go with" : "needs");
	if (!pid == !*command)
		return cli_error(
			"bench needs a command, or with --live a PID; try 'hugepagectl bench --help'");
	if (pid && !bench->live.counter)
		return cli_error(
			"a PID needs --live, and --counter with a command that prints how much work is done");
	bench->pairs.argv = bench->live.argv = pid ? NULL : command;
	bench->pairs.count += bench->pairs.count ? 0 : DEFAULT_PAIRS;
	bench->live.seconds += bench->live.seconds ? 0 : DEFAULT_SECONDS;
	bench->live.max_pause_ms += bench->live.max_pause_ms ? 0 : DEFAULT_MAX_PAUSE_MS;
	return pid && !process_parse_pid(pid, &bench->live.pid) ? EXIT_ERROR : 0;
}

static int parse(struct bench *bench, int argc, char **argv)
{
	/* clang-format off */
	const struct cli_option options[] = {
		{ "live", NULL, "run the job once, with and without huge pages in turns;\n"
		  "a COMMAND is ended afterwards, and a PID goes on as before", .flag = &bench->is_live },
		{ "seconds", "N", "for how long (default: 60)", .number = &bench->live.seconds, 1, MAX_SECONDS },
		{ "delay", "N", "skip the first N seconds of the job", .number = &bench->live.delay, 0, MAX_SECONDS },
		{ "counter", "SCRIPT", "prints how much work is done (default: COMMAND's lines\nor its progress bar)",
		  .text = &bench->live.counter },
		{ "max-pause", "MS", "the longest that a switch may stop a process (default: 50)",
		  .number = &bench->live.max_pause_ms, 1, MAX_PAUSE_MS },
		{ .help = "Without --live, COMMAND runs to its end 2 N + 2 times, one after the other:" },
		{ "pairs", "N", "timed pairs of runs, at least 6 (default: 20)", .letter = 'n',
		  .number = &bench->pairs.count, HP_STATS_MIN_VALUES, MAX_PAIRS },
		{ "prepare", "SCRIPT", "run this with sh before every run, untimed", .text = &bench->pairs.prepare },
		{ "baseline-env", "NAME=VALUE", "set a variable for the baseline only; may be repeated",
		  .take = take_variable, .context = bench },
		{ .help = "For the huge side, as for run (--live always uses shm):" },
		LAUNCH_ROWS(&bench->launch),
		{ .help = "Other options:" },
		OPTION_JSON(&bench->live.json),
		{ 0 }
	};
	/* clang-format on */
	const struct cli_command command = {
		"bench --live [options] -- COMMAND [ARG...]\n"
		"bench --live --counter SCRIPT [options] PID\n"
		"bench [options] -- COMMAND [ARG...]",
		"Measure what huge pages give a job.", options,
		"0 faster, no difference or inconclusive; 1 slower, no code went on\n"
		"huge pages, or the baseline was huge too; 2 an error, or COMMAND failed.",
		.has_command = true
	};
	const char *pid = NULL;

	cli_parse(&command, argc, argv);
	/* Options may follow a PID, but not a command. */
	if (is_pid(argv + optind)) {
		pid = argv[optind++];
		cli_parse(&command, argc, argv);
	}
	return take_operands(bench, pid, argv + optind);
}

static int measure(struct bench *bench)
{
	struct pairs *pairs = &bench->pairs;
	struct hp_settings settings;
	struct result result;
	bool unfair;

	bench->launch.avoids_thp = true;
	if (launch_load_profile(&bench->launch) || launch_export(&bench->launch))
		return EXIT_ERROR;
	launch_settings(&bench->launch, &settings);
	pairs->huge.has_job = holder_is_wanted(&settings);
	pairs->huge.envp = hp_environment_with(environ, NULL);
	if (guard_start() || pairs_warm_up(pairs))
		return EXIT_ERROR;
	/* Before the timing, which may take long, so that the user can stop it. */
	unfair = bench_warn_if_unfair(&pairs->baseline.census, &pairs->huge.census);
	if (pairs_time(pairs))
		return EXIT_ERROR;
	result = (struct result){ .time = { pairs->ratio, pairs->count },
				  .reach = tlb_reach_probe() };
	(bench->live.json ? bench_show_json : bench_show_text)(pairs, &result);
	return hp_stats_verdict(pairs->ratio) == HP_SLOWER || unfair ? EXIT_FINDING : EXIT_FINE;
}

int cmd_bench(int argc, char **argv)
{
	static struct bench bench = { .pairs.baseline.title = "in the baseline",
				      .pairs.huge.title = "on the huge side" };

	/* Copies, because launch_export() changes our own environment for the huge side. */
	bench.pairs.prepare_envp = hp_environment_with(environ, NULL);
	bench.pairs.baseline.envp = hp_environment_with(environ, NULL);
	/* Or libhp.conf could put the baseline on huge pages too. */
	if (hostwide_is_on("")) {
		set_variable(&bench.pairs.baseline, "LD_HUGEPAGE_LIB=0");
		set_variable(&bench.pairs.baseline, "HUGEPAGE_INHERIT=1");
	}
	if (parse(&bench, argc, argv))
		return EXIT_ERROR;
	return bench.is_live ? live_run(&bench.live, &bench.launch) : measure(&bench);
}
