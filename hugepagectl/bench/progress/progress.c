#include "hugepagectl/bench/progress/progress.h"

#include <math.h>
#include <sys/param.h>

#include "hugepagectl/bench/progress/counter.h"
#include "hugepagectl/util/cli.h"

/* For the caches to fill again after a switch. */
#define MIN_SETTLE_SECONDS 0.05
#define MIN_TURN_SECONDS 0.25
#define POLL_SECONDS 0.005
#define RETRY_SECONDS 0.5 /* of a counter that fails while the job starts */
#define TELL_SECONDS 3.0  /* without progress, before we say that we are waiting */
/* For a PID, the longest wait for a step is this fraction of --seconds, but at least so long. */
#define WAIT_FRACTION 0.25
#define MIN_WAIT_SECONDS 5.0
/* The start-up is over when the rates of two turns differ by less than this factor. */
#define STEADY_FACTOR 3
#define MAX_UNSTEADY_TURNS 10
/* Some counters are updated once a second. */
#define STUDY_SECONDS 1.5
#define MAX_READINGS 302 /* in that time, with POLL_SECONDS between them */
/* A turn is so much longer than one run of the counter, which takes CPU time from the job. */
#define RUNS_PER_TURN 20
#define MIN_TURNS 40 /* unless fewer would then fit in --seconds */
/* A change counts as a step from this fraction of the largest one. */
#define STEP_FRACTION 0.05

/* A server that we have started does not answer its counter at first. */
static bool read_count(struct progress *progress)
{
	struct reading before = progress->last;
	const char *problem;
	bool may_mend;

	if (!progress->counter) {
		progress->last = output_progress(&progress->job->output);
		return true;
	}
	problem = counter_read(progress->counter, &progress->last, &may_mend);
	if (problem && may_mend && progress->job->argv && !progress->has_begun) {
		progress->last = before;
		return job_wait(progress->job, RETRY_SECONDS);
	}
	if (problem && !job_wait(progress->job, 0))
		return false;
	progress->has_failed = problem || (before.time > 0 && progress->last.count < before.count);
	if (problem)
		cli_warn("the counter %s", problem);
	else if (progress->has_failed)
		cli_warn(
			"the counter went backwards, from %.15g to %.15g; it must count all work so far",
			before.count, progress->last.count);
	return !progress->has_failed;
}

static bool is_step(const struct progress *progress, struct reading from, struct reading to)
{
	if (!progress->counter)
		return to.time > from.time;
	return from.time > 0 && to.count - from.count > progress->min_step;
}

/* False if we give up. */
static bool tell_of_wait(struct progress *progress, double seconds)
{
	if (!progress->job->argv &&
	    seconds > MAX(MIN_WAIT_SECONDS, WAIT_FRACTION * progress->seconds)) {
		cli_warn(
			"the counter did not move for %.0f seconds; keep the job busy, or if its steps are long, raise --seconds",
			seconds);
		return false;
	}
	if (!progress->has_told && progress->counter)
		cli_warn("waiting for the counter to move");
	else if (!progress->has_told)
		cli_warn(
			"waiting for the job to print a line or move a progress bar; if it buffers its output, put 'stdbuf -oL' before it, or use --counter");
	progress->has_told = true;
	return true;
}

bool progress_await(struct progress *progress, double seconds)
{
	double usual = MAX(TELL_SECONDS, 2 * progress->longest_wait);
	double due = job_now(progress->job) + seconds, waited = 0;
	struct reading before;

	if (!job_wait(progress->job, seconds) || !read_count(progress))
		return false;
	do {
		before = progress->last;
		if ((waited > usual && !tell_of_wait(progress, waited)) ||
		    !job_wait(progress->job, POLL_SECONDS) || !read_count(progress))
			return false;
		waited = job_now(progress->job) - due;
	} while (!is_step(progress, before, progress->last));
	progress->stalled_seconds += waited > usual ? waited : 0;
	if (progress->has_begun)
		progress->longest_wait = MAX(progress->longest_wait, waited);
	return true;
}

double progress_rate(const struct progress *progress, struct reading start)
{
	struct reading end = progress->last;

	if (!reading_fits(start, end) || end.count <= start.count)
		return 0;
	return (end.count - start.count) / (end.time - start.time);
}

/* The longest time without a step. */
static double longest_gap(const struct progress *progress, const struct reading *readings,
			  size_t count)
{
	double longest = 0, since = readings[0].time;

	for (size_t i = 1; i < count; i++) {
		longest = MAX(longest, readings[i].time - since);
		since = is_step(progress, readings[i - 1], readings[i]) ? readings[i].time : since;
	}
	return longest;
}

/* Runs the counter again and again, and then once more after the time of a turn. */
static bool study_counter(struct progress *progress, bool *is_idle)
{
	struct reading readings[MAX_READINGS] = { progress->last }, *last = readings;
	double start = last->time, least = INFINITY, most = 0, run, turn, gap, growth;

	for (; last->time < start + STUDY_SECONDS && last + 1 < readings + MAX_READINGS;
	     *++last = progress->last) {
		if (!job_wait(progress->job, POLL_SECONDS) || !read_count(progress))
			return false;
		least = MIN(least, progress->last.count - last->count);
		most = MAX(most, progress->last.count - last->count);
	}
	progress->min_step = most * STEP_FRACTION;
	run = (last->time - start) / (double)(last - readings);
	turn = MAX(MIN_TURN_SECONDS, RUNS_PER_TURN * run);
	if (!job_wait(progress->job, turn) || !read_count(progress))
		return false;
	/* A late counter would give a turn the work of the one before. */
	gap = longest_gap(progress, readings, last + 1 - readings);
	progress->settle_seconds = MAX(MIN_SETTLE_SECONDS, gap);
	progress->turn_seconds =
		MAX(MAX(MIN_TURN_SECONDS, 2 * gap), MIN(turn, progress->seconds / MIN_TURNS));
	/* In an idle database it grows by about the same each time, however long we wait. */
	growth = progress->last.count - last->count;
	*is_idle = MAX(most, growth) <= 4 * MIN(least, growth) && most > 0;
	return true;
}

static bool await_busy_counter(struct progress *progress)
{
	bool is_idle = true;

	while (is_idle && study_counter(progress, &is_idle)) {
		if (is_idle && !progress->job->argv) {
			cli_warn(
				"the counter does not move, except by its own runs; keep the job busy");
			break;
		}
		if (is_idle)
			tell_of_wait(progress, 0);
	}
	return !is_idle;
}

static bool await_steady_rate(struct progress *progress)
{
	double before = 0;

	for (int i = 0; i < MAX_UNSTEADY_TURNS; i++) {
		struct reading start = progress->last;
		double rate;

		if (!progress_await(progress, progress->turn_seconds))
			return false;
		rate = progress_rate(progress, start);
		if (MAX(rate, before) < STEADY_FACTOR * MIN(rate, before))
			break;
		before = rate;
	}
	return true;
}

bool progress_begin(struct progress *progress)
{
	progress->settle_seconds = MIN_SETTLE_SECONDS;
	progress->turn_seconds = MIN_TURN_SECONDS;
	progress->has_begun =
		progress_await(progress, 0) &&
		(progress->counter ? await_busy_counter : await_steady_rate)(progress);
	progress->has_told = false;
	return progress->has_begun;
}
