/*
 * Huge pages can speed up only the time in code that can move, and that the iTLB does not hold
 * anyway. Call that the exposed time. With much of it a job may gain, but only a measurement tells:
 * a compiler has more of it than PyTorch, and gains less.
 */
#include "hugepagectl/profile/verdict.h"

#include <sys/param.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "libhp/memory/shm.h"

/* Code that always misses the iTLB gains 10%. So less than this gains under 1%. */
#define MIN_EXPOSED 0.10
#define MIN_BY_EDGES 0.05 /* to be mentioned */
/* With fewer, the pages that fit the iTLB hold most of the samples in any program. */
#define MIN_SAMPLES 500
/* That can only hide exposed time, so fewer are enough to find some. */
#define MIN_SAMPLES_TO_GAIN 200
#define MIN_SECONDS 1.0 /* to call a job idle */

const char *verdict_name(enum verdict_kind kind)
{
	static const char *const names[] = { "may-gain",   "too-few-samples", "waiting",
					     "kernel",	   "generated-code",  "fits-tlb",
					     "cannot-move" };

	return names[kind];
}

/*
 * A job that keeps one CPU busy does not count as waiting, whatever its other threads do. Time in
 * which it waits only for a CPU counts as the work that it wants to do.
 */
static void split_time(struct verdict *verdict, const struct recording *recording)
{
	double cpu = recording->cpu_seconds, user = MIN(recording->user_seconds, cpu);
	double idle = recording->nr_looks ?
			      (double)recording->nr_idle_looks / (double)recording->nr_looks :
			      1;

	if (recording->seconds > 0)
		verdict->waiting = MIN(1 - cpu / MAX(recording->seconds, cpu), idle);
	if (cpu <= 0)
		return;
	verdict->user = (1 - verdict->waiting) * user / cpu;
	verdict->kernel = (1 - verdict->waiting) * (cpu - user) / cpu;
}

/*
 * Few samples are enough for a job that is mostly asleep or in the kernel, if we saw it do that for
 * long enough. Time in which it had no CPU shows neither.
 */
static bool has_enough_samples(const struct verdict *verdict, const struct recording *recording)
{
	double seconds_seen = MIN(recording->seconds,
				  verdict->waiting * recording->seconds + recording->cpu_seconds);

	if (seconds_seen >= MIN_SECONDS && verdict->user < MIN_EXPOSED)
		return true;
	return recording->spaces.nr_samples >=
	       (verdict->exposed < MIN_EXPOSED ? MIN_SAMPLES : MIN_SAMPLES_TO_GAIN);
}

static enum verdict_kind why_not(const struct verdict *verdict, const struct summary *summary)
{
	double generated = summary_fraction(summary, summary->nr_generated);
	double fixed = summary_fraction(summary, summary->nr_samples[MOVABLE_NOT]) - generated;

	if (verdict->user < verdict->waiting + verdict->kernel)
		return verdict->waiting > verdict->kernel ? VERDICT_WAITING : VERDICT_KERNEL;
	if (generated >= 0.5)
		return VERDICT_GENERATED;
	if (summary->nr_spread_pages <= summary->nr_tlb_entries || generated + fixed < 0.5)
		return VERDICT_FITS_TLB;
	return generated > fixed ? VERDICT_GENERATED : VERDICT_CANNOT_MOVE;
}

static enum verdict_kind decide(struct verdict *verdict, const struct summary *summary)
{
	double plain =
		verdict->user * summary_fraction(summary, summary->nr_outside[MOVABLE_PLAIN]);
	double edges =
		verdict->user * summary_fraction(summary, summary->nr_outside[MOVABLE_EDGES]);

	verdict->exposed = plain + edges;
	verdict->exposed_at_edges = edges;
	if (!has_enough_samples(verdict, summary->recording))
		return VERDICT_TOO_FEW_SAMPLES;
	if (verdict->exposed < MIN_EXPOSED)
		return why_not(verdict, summary);
	/* Edges make constants executable, so they are advised only where nothing else helps. */
	verdict->wants_edges = plain < MIN_EXPOSED;
	return VERDICT_MAY_GAIN;
}

static char *explain_gain(const struct verdict *verdict)
{
	double exposed = verdict->exposed - (verdict->wants_edges ? 0 : verdict->exposed_at_edges);
	static const char *const gains[] = {
		[TLB_REACH_UNKNOWN] = "from nothing to about 8%",
		[TLB_REACH_FULL] = "2 to 8% on a machine like this one",
		[TLB_REACH_NONE] =
			"at most about 3% on a machine like this one, and may lose as much"
	};
	char more[160] = "";

	if (!verdict->wants_edges && verdict->exposed_at_edges >= MIN_BY_EDGES)
		snprintf(
			more, sizeof(more),
			" With --edges it is %.0f%%, so that option would help; but it makes some constants executable.",
			verdict->exposed * 100);
	return cli_text(
		"This job may gain%s. %.0f%% of its time is in code that can move, and that lies in more small pages than the iTLB holds.%s Such jobs gain %s, so measure it.",
		verdict->wants_edges ? ", but only with --edges" : "", exposed * 100, more,
		gains[verdict->reach.kind]);
}

static char *explain(const struct verdict *verdict, const struct summary *summary)
{
	double generated = summary_fraction(summary, summary->nr_generated);
	double fixed = summary_fraction(summary, summary->nr_samples[MOVABLE_NOT]);

	switch (verdict->kind) {
	case VERDICT_MAY_GAIN:
		return explain_gain(verdict);
	case VERDICT_TOO_FEW_SAMPLES:
		return cli_text(
			"Too few samples to tell: at least %d are needed. Profile the job for longer, and while it is busy; or use --frequency 2000.",
			MIN_SAMPLES);
	case VERDICT_WAITING:
		return cli_text(
			"Nothing to gain: the job waits for %.0f%% of the time. If it was idle, profile it again while it is busy.",
			verdict->waiting * 100);
	case VERDICT_KERNEL:
		return cli_text(
			"Nothing to gain: %.0f%% of the time is in the kernel, where these huge pages do not help.",
			verdict->kernel * 100);
	case VERDICT_GENERATED:
		return cli_text(
			"Nothing to gain: %.0f%% of the samples are in code that a JIT has generated, which libhp cannot move. The JIT may have an option for large pages.",
			generated * 100);
	case VERDICT_FITS_TLB:
		return cli_text(
			"Nothing to gain: the hot code fits the iTLB already. Only %.0f%% of the time is in code that can move and lies outside the %zu hottest small pages.",
			verdict->exposed * 100, summary->nr_tlb_entries);
	default:
		return cli_text(
			"Nothing to gain: %.0f%% of the samples are in code that cannot move. The table says why.",
			fixed * 100);
	}
}

static void add_job(struct verdict *verdict, const char *start, char *const *command,
		    const char *without_command, const char *output)
{
	const char *line =
		cli_format("hugepagectl %s%s%s%s %s", start, verdict->wants_edges ? " --edges" : "",
			   output ? " --profile " : "", output ? cli_quote(output) : "",
			   command ? "--" : without_command);

	for (; command && *command; command++)
		line = cli_format("%s %s", line, cli_quote(*command));
	verdict->commands[verdict->nr_commands++] = line;
}

static const char *marking_of(const struct verdict *verdict, const struct summary *summary)
{
	const char *line = NULL;

	for (size_t i = 0; i < summary->nr_files; i++) {
		const struct sampled_file *file = &summary->files[i];

		if (file->nr_hot_pages || (verdict->wants_edges && file->nr_hot_edges))
			line = cli_format("%s %s", line ?: "hugepageedit -x",
					  cli_quote(file->file->path));
	}
	return line;
}

void verdict_make(struct verdict *verdict, const struct summary *summary, char *const *command,
		  pid_t pid, const char *output)
{
	char joined[48];

	*verdict = (struct verdict){ .reach = tlb_reach_probe(),
				     .can_measure_live = !hp_shm_check(false) };
	split_time(verdict, summary->recording);
	verdict->kind = decide(verdict, summary);
	verdict->text = explain(verdict, summary);
	if (verdict->kind != VERDICT_MAY_GAIN)
		return;
	snprintf(joined, sizeof(joined), "--counter SCRIPT %d", pid);
	if (verdict->can_measure_live)
		add_job(verdict, "bench --live", command, joined, output);
	else
		add_job(verdict, "bench -n 10", command, "-- COMMAND", output);
	add_job(verdict, "run", command, "-- COMMAND", output);
	verdict->marking = marking_of(verdict, summary);
}
