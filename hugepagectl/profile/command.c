/* hugepagectl profile: where a job's time goes, and whether huge pages can help it. */
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "hugepagectl/plan/operands.h"
#include "hugepagectl/profile/sampling/recorder.h"
#include "hugepagectl/profile/save.h"
#include "hugepagectl/profile/show.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

#define DEFAULT_SHARE 95
#define DEFAULT_SECONDS 10 /* for a process that runs already */
#define MAX_FREQUENCY 10000
#define MAX_SECONDS 1000000

struct request {
	struct recorder recorder;
	const char *output;
	double share;
	bool json, help;
};

static const char help[] =
	"Usage:\n"
	" hugepagectl profile [options] PID\n"
	" hugepagectl profile [options] -- COMMAND [ARGUMENT...]\n\n"
	"Sample where a job and its children spend their time, and say whether huge pages\n"
	"can help it. This needs no pool, and no root for your own processes.\n\n"
	"Options:\n"
	" -o, --output FILE     save a profile, for --profile FILE\n"
	"     --seconds N       sample for so long (default: 10 for a PID, or all of COMMAND)\n"
	"     --delay N         skip the first N seconds, such as the start-up\n"
	"     --share PERCENT   of the samples that the hot pages carry (default: 95)\n"
	"     --frequency HZ    perf's samples a second, whatever they cost (default: up to 241)\n"
	"     --method HOW      auto, perf, ptrace; auto uses ptrace where perf is denied\n"
	"     --json            print JSON, with every file\n"
	" -h, --help            show this help\n\n"
	"Exit status: 0 fine, 1 too few samples or COMMAND failed, 2 an error.\n";

static bool parse_amount(const char *option, const char *unit, double min, double max,
			 double *value)
{
	char *end;

	*value = strtod(optarg, &end);
	if (end != optarg && (!*end || strcmp(end, unit) == 0) && *value >= min && *value <= max)
		return true;
	cli_warn("%s takes a number from %g to %.0f, not '%s'", option, min, max, optarg);
	return false;
}

static bool parse_method(enum recorder_method *method)
{
	static const char *const words[] = { "auto", "perf", "ptrace" };

	for (*method = METHOD_AUTO; *method <= METHOD_PTRACE; ++*method)
		if (strcmp(optarg, words[*method]) == 0)
			return true;
	cli_warn("--method takes auto, perf or ptrace, not '%s'", optarg);
	return false;
}

static bool take_option(struct request *request, int option)
{
	switch (option) {
	case 's':
		return parse_amount("--seconds", "s", 0.01, MAX_SECONDS,
				    &request->recorder.seconds);
	case 'd':
		return parse_amount("--delay", "s", 0, MAX_SECONDS, &request->recorder.delay);
	case 'p':
		return parse_amount("--share", "%", 1, 100, &request->share);
	case 'f':
		return parse_amount("--frequency", "Hz", 1, MAX_FREQUENCY,
				    &request->recorder.frequency);
	case 'm':
		return parse_method(&request->recorder.method);
	case 'o':
		request->output = optarg;
		return true;
	default:
		request->json |= option == 'j';
		request->help |= option == 'h';
		return option != '?';
	}
}

static int parse_operands(struct recorder *recorder, char **argv, const char *after_dashes)
{
	const char *first = argv[optind];

	if (first && first == after_dashes) {
		recorder->argv = argv + optind;
		return 0;
	}
	if (!first || argv[optind + 1] || first[strspn(first, "0123456789")])
		return cli_error("profile needs one PID, or a COMMAND behind '--'");
	if (!process_parse_pid(first, &recorder->pid))
		return EXIT_ERROR;
	if (recorder->seconds <= 0)
		recorder->seconds = DEFAULT_SECONDS;
	return 0;
}

static int parse(struct request *request, int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "seconds", required_argument, NULL, 's' },
		{ "delay", required_argument, NULL, 'd' },
		{ "share", required_argument, NULL, 'p' },
		{ "frequency", required_argument, NULL, 'f' },
		{ "method", required_argument, NULL, 'm' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const char *after_dashes = operands_after_dashes(argv);
	int option;

	while ((option = getopt_long(argc, argv, "o:h", options, NULL)) != -1)
		if (!take_option(request, option))
			return cli_try_help("profile");
	return request->help ? 0 : parse_operands(&request->recorder, argv, after_dashes);
}

static int warn_of_gaps(const struct recorder *recorder)
{
	const struct recording *recording = &recorder->recording;

	if (recording->nr_threads_denied && !recording->spaces.nr_samples)
		return cli_error(
			"the kernel does not let us sample process %d; end any debugger on it, run this as root with CAP_SYS_PTRACE, or start the job with 'profile -- COMMAND'",
			recorder->target.pid);
	if (recording->nr_threads_denied)
		cli_warn(
			"some threads are left out, since they are another user's or have a debugger");
	if (recording->has_skipped_parents)
		cli_warn(
			"threads that have children are left out, since stopping them could end the wait of another thread; allow perf events, and use --method perf");
	if (recording->nr_lost > recording->spaces.nr_samples / 100)
		cli_warn("%" PRIu64 " samples are left out, since they could not be read in time",
			 recording->nr_lost);
	if (recorder->delay > 0 && recorder->target.has_ended && !recording->spaces.nr_samples)
		cli_warn("the job ended before any sample was taken; use a shorter --delay");
	return 0;
}

static int report(const struct request *request)
{
	const struct recorder *recorder = &request->recorder;
	const char *output = request->output;
	struct summary summary;
	struct verdict verdict;
	int status = EXIT_FINE;

	summary_make(&summary, &recorder->recording, request->share);
	/* An empty profile would keep every file small, and may replace a good one. */
	if (output && !recorder->recording.spaces.nr_samples) {
		cli_warn("there are no samples, so %s is not written", output);
		status = EXIT_FINDING;
	} else if (output) {
		status = save_profile(output, &summary);
	}
	output = status ? NULL : output;
	verdict_make(&verdict, &summary, recorder->argv, recorder->pid, output);
	(request->json ? show_json : show_text)(&summary, &verdict, output);
	fflush(stdout);
	if (!status && verdict.kind == VERDICT_TOO_FEW_SAMPLES)
		status = EXIT_FINDING;
	verdict_free(&verdict);
	summary_free(&summary);
	return status;
}

static int profile(struct request *request)
{
	struct recorder *recorder = &request->recorder;
	int status;

	if (recorder_run(recorder))
		return EXIT_ERROR;
	status = warn_of_gaps(recorder) ? EXIT_ERROR : report(request);
	recorder_await_command(recorder);
	if (!recorder->target.has_failed || recorder->is_interrupted)
		return status;
	cli_warn("%s failed, so this may not be its usual work", recorder->argv[0]);
	return status ? status : EXIT_FINDING;
}

int cmd_profile(int argc, char **argv)
{
	struct request request = { .share = DEFAULT_SHARE };
	int status = parse(&request, argc, argv);

	if (!status && request.help) {
		fputs(help, stdout);
		return EXIT_FINE;
	}
	if (status || (request.output && save_check(request.output)))
		return EXIT_ERROR;
	status = profile(&request);
	recorder_free(&request.recorder);
	return status;
}
