/* hugepagectl profile: where a job's time goes, and whether huge pages can help it. */
#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#include "hugepagectl/plan/operands.h"
#include "hugepagectl/profile/sampling/recorder.h"
#include "hugepagectl/profile/save.h"
#include "hugepagectl/profile/show.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "hugepagectl/util/options.h"

#define DEFAULT_SHARE 95
#define DEFAULT_SECONDS 10 /* for a process that runs already */
#define MAX_FREQUENCY 10000
#define MAX_SECONDS 1000000

/* It lasts until the process exits, with all that is recorded. */
struct request {
	struct recorder recorder;
	const char *output;
	double share;
	bool json;
};

enum amount {
	SECONDS,
	DELAY,
	SHARE,
	FREQUENCY
};

static bool take_amount(const struct cli_option *option, const char *text)
{
	static const struct {
		const char *unit;
		double min, max;
	} amounts[] = { { "s", 0.01, MAX_SECONDS },
			{ "s", 0, MAX_SECONDS },
			{ "%", 1, 100 },
			{ "Hz", 1, MAX_FREQUENCY } };
	double min = amounts[option->key].min, max = amounts[option->key].max,
	       *value = option->context;
	char *end;

	*value = strtod(text, &end);
	if (end != text && (!*end || strcmp(end, amounts[option->key].unit) == 0) &&
	    *value >= min && *value <= max)
		return true;
	cli_warn("--%s takes a number from %g to %.0f, not '%s'", option->name, min, max, text);
	return false;
}

static bool take_method(const struct cli_option *option, const char *text)
{
	const struct sampler **method = option->context;

	*method = strcmp(text, "perf") == 0   ? &perf_sampler :
		  strcmp(text, "ptrace") == 0 ? &ptrace_sampler :
						NULL;
	if (*method || strcmp(text, "auto") == 0)
		return true;
	cli_warn("--method takes auto, perf or ptrace, not '%s'", text);
	return false;
}

static int parse_operands(struct recorder *recorder, char **argv, const char *after_dashes)
{
	const char *first = argv[optind];

	if (first && first == after_dashes) {
		recorder->recording.command.argv = argv + optind;
		return 0;
	}
	if (!first || argv[optind + 1] || first[strspn(first, "0123456789")])
		return cli_error("profile needs one PID, or a COMMAND behind '--'");
	if (!process_parse_pid(first, &recorder->recording.pid))
		return EXIT_ERROR;
	if (recorder->seconds <= 0)
		recorder->seconds = DEFAULT_SECONDS;
	return 0;
}

static int warn_of_gaps(const struct recorder *recorder)
{
	const struct recording *recording = &recorder->recording;

	if (recording->nr_threads_denied && !recording->spaces.nr_samples)
		return cli_error(
			"the kernel does not let us sample process %d; end any debugger on it, run this as root with CAP_SYS_PTRACE, or start the job with 'profile -- COMMAND'",
			recording->pid);
	if (recording->nr_threads_denied)
		cli_warn(
			"some threads are left out, since they are another user's or have a debugger");
	if (recording->has_skipped_parents)
		cli_warn(
			"threads that have children are left out, since stopping them could end the wait of another thread; allow perf events, and use --method perf");
	if (recording->nr_lost > recording->spaces.nr_samples / 100)
		cli_warn("%" PRIu64 " samples are left out, since they could not be read in time",
			 recording->nr_lost);
	if (recorder->delay > 0 && recorder_job_has_ended(recorder) &&
	    !recording->spaces.nr_samples)
		cli_warn("the job ended before any sample was taken; use a shorter --delay");
	return 0;
}

static int report(const struct request *request)
{
	const struct recorder *recorder = &request->recorder;
	const char *output = request->output;
	static struct summary summary;
	static struct verdict verdict;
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
	verdict_make(&verdict, &summary, recorder->recording.command.argv, recorder->recording.pid,
		     output);
	(request->json ? show_json : show_text)(&summary, &verdict, output);
	fflush(stdout);
	return !status && verdict.kind == VERDICT_TOO_FEW_SAMPLES ? EXIT_FINDING : status;
}

static int profile(struct request *request)
{
	struct recorder *recorder = &request->recorder;
	int status;

	if (recorder_run(recorder))
		return EXIT_ERROR;
	status = warn_of_gaps(recorder) ? EXIT_ERROR : report(request);
	recorder_await_command(recorder);
	if (!recorder->recording.command.status || recorder->is_interrupted)
		return status;
	cli_warn("%s failed, so this may not be its usual work",
		 recorder->recording.command.argv[0]);
	return status ? status : EXIT_FINDING;
}

int cmd_profile(int argc, char **argv)
{
	static struct request request = { .share = DEFAULT_SHARE };
	struct recorder *recorder = &request.recorder;
	const struct cli_option options[] = {
		{ "output", "FILE", "save a profile, for --profile FILE", .letter = 'o',
		  .text = &request.output },
		{ "seconds", "N", "sample for so long (default: 10 for a PID, or all of COMMAND)",
		  .take = take_amount, .context = &recorder->seconds, .key = SECONDS },
		{ "delay", "N", "skip the first N seconds, such as the start-up",
		  .take = take_amount, .context = &recorder->delay, .key = DELAY },
		{ "share", "PERCENT", "of the samples that the hot pages carry (default: 95)",
		  .take = take_amount, .context = &request.share, .key = SHARE },
		{ "frequency", "HZ",
		  "perf's samples a second, whatever they cost (default: up to 241)",
		  .take = take_amount, .context = &recorder->recording.frequency,
		  .key = FREQUENCY },
		{ "method", "HOW", "auto, perf, ptrace; auto uses ptrace where perf is denied",
		  .take = take_method, .context = &recorder->method },
		{ "json", NULL, "print JSON, with every file", .flag = &request.json },
		{ 0 }
	};
	const struct cli_command command = {
		"profile [options] PID\nprofile [options] -- COMMAND [ARGUMENT...]",
		"Sample where a job and its children spend their time, and say whether huge pages\n"
		"can help it. This needs no pool, and no root for your own processes.",
		options, .exit_status = "0 fine, 1 too few samples or COMMAND failed, 2 an error."
	};
	const char *after_dashes = operands_after_dashes(argv);

	cli_parse(&command, argc, argv);
	if (parse_operands(recorder, argv, after_dashes) ||
	    (request.output && save_check(request.output)))
		return EXIT_ERROR;
	return profile(&request);
}
