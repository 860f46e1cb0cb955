#include "hugepagectl/bench/live/progress.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "hugepagectl/bench/live/counter.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

/* For the caches to fill again after a switch. */
#define MIN_SETTLE_SECONDS 0.05
#define MIN_TURN_SECONDS 0.25
#define POLL_SECONDS 0.005
/* A job that we start may load libraries for so long, also after it has printed a greeting. */
#define START_SECONDS 30
/* Some counters are updated once a second. */
#define STUDY_SECONDS 1.5
/* A turn is so much longer than one run of the counter, which takes CPU time from the job. */
#define RUNS_PER_TURN 20
/* A change counts as a step from this fraction of the largest one. */
#define STEP_FRACTION 0.05

static bool read_count(struct progress *progress)
{
	struct reading before = progress->last;

	if (!progress->counter) {
		progress->last = lines_last(&progress->job->lines);
		return true;
	}
	if (!counter_read(progress->job, progress->counter, &progress->last)) {
		progress->has_failed = job_wait(progress->job, 0);
		return false;
	}
	progress->has_failed = before.time > 0 && progress->last.count < before.count;
	if (progress->has_failed)
		cli_warn(
			"the counter went backwards, from %.15g to %.15g; it must count all work so far",
			before.count, progress->last.count);
	return !progress->has_failed;
}

static bool is_step(const struct progress *progress, struct reading from, struct reading to)
{
	return to.count - from.count > progress->min_step;
}

static bool await_step(struct progress *progress)
{
	double now = hp_now_seconds();
	double deadline = MAX(now + progress->max_wait, progress->end_of_start);

	if (!read_count(progress))
		return false;
	while (hp_now_seconds() < deadline) {
		struct reading before = progress->last;

		if (!job_wait(progress->job, POLL_SECONDS) || !read_count(progress))
			return false;
		if (is_step(progress, before, progress->last))
			return true;
	}
	if (progress->counter)
		cli_warn(
			"the counter did not move for %.0f seconds; keep the job busy, or if its steps are long, raise --seconds",
			deadline - now);
	else
		cli_warn(
			"the count of the job's lines did not move for %.0f seconds; use --counter, or if its steps are long, raise --seconds",
			deadline - now);
	return false;
}

/* Sets min_step, and returns the longest time without a step. */
static double find_steps(struct progress *progress, const struct reading *readings, size_t count)
{
	double longest = 0, since = readings[0].time;

	for (size_t i = 1; i < count; i++)
		progress->min_step =
			MAX(progress->min_step,
			    (readings[i].count - readings[i - 1].count) * STEP_FRACTION);
	for (size_t i = 1; i < count; i++) {
		longest = MAX(longest, readings[i].time - since);
		since = is_step(progress, readings[i - 1], readings[i]) ? readings[i].time : since;
	}
	return longest;
}

/* As in an idle database: it grows by about the same each time, however long we wait in between. */
static bool counts_only_itself(const struct reading *readings, size_t count)
{
	double least = INFINITY, most = 0;

	for (size_t i = 1; i < count; i++) {
		least = MIN(least, readings[i].count - readings[i - 1].count);
		most = MAX(most, readings[i].count - readings[i - 1].count);
	}
	return least > 0 && most <= 4 * least;
}

/* Runs the counter again and again, and then once more after the time of a turn. */
static bool study_counter(struct progress *progress, struct reading **readings, size_t *count)
{
	double start = progress->last.time, gap;

	*cli_append(*readings, *count) = progress->last;
	while (progress->last.time < start + STUDY_SECONDS) {
		if (!job_wait(progress->job, POLL_SECONDS) || !read_count(progress))
			return false;
		*cli_append(*readings, *count) = progress->last;
	}
	progress->turn_seconds =
		MAX(MIN_TURN_SECONDS,
		    RUNS_PER_TURN * (progress->last.time - start) / (double)(*count - 1));
	/* A late counter would give a turn the work of the one before. */
	gap = find_steps(progress, *readings, *count);
	if (!job_wait(progress->job, progress->turn_seconds) || !read_count(progress))
		return false;
	*cli_append(*readings, *count) = progress->last;
	progress->settle_seconds = MAX(progress->settle_seconds, gap);
	progress->turn_seconds = MAX(progress->turn_seconds, 2 * gap);
	if (!counts_only_itself(*readings, *count))
		return true;
	cli_warn("the counter does not move, except by its own runs; keep the job busy");
	return false;
}

bool progress_begin(struct progress *progress)
{
	struct reading *readings = NULL;
	size_t count = 0;
	bool is_fine;

	progress->settle_seconds = MIN_SETTLE_SECONDS;
	progress->turn_seconds = MIN_TURN_SECONDS;
	progress->end_of_start = progress->job->argv ? hp_now_seconds() + START_SECONDS : 0;
	is_fine = await_step(progress) &&
		  (!progress->counter || study_counter(progress, &readings, &count));
	free(readings);
	return is_fine;
}

bool progress_measure(struct progress *progress, double *per_second)
{
	struct reading start;

	if (!job_wait(progress->job, progress->settle_seconds) || !await_step(progress))
		return false;
	start = progress->last;
	if (!job_wait(progress->job, progress->turn_seconds) || !await_step(progress))
		return false;
	*per_second = (progress->last.count - start.count) / (progress->last.time - start.time);
	return true;
}
