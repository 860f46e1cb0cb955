#include "hugepagectl/bench/live/progress.h"

#include <math.h>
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
#define MAX_READINGS 302 /* in that time, with POLL_SECONDS between them */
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
static bool study_counter(struct progress *progress)
{
	struct reading readings[MAX_READINGS] = { progress->last }, *last = readings;
	double start = last->time, least = INFINITY, most = 0, gap, growth;

	for (; last->time < start + STUDY_SECONDS && last + 1 < readings + MAX_READINGS;
	     *++last = progress->last) {
		if (!job_wait(progress->job, POLL_SECONDS) || !read_count(progress))
			return false;
		least = MIN(least, progress->last.count - last->count);
		most = MAX(most, progress->last.count - last->count);
	}
	progress->min_step = most * STEP_FRACTION;
	progress->turn_seconds = MAX(MIN_TURN_SECONDS, RUNS_PER_TURN * (last->time - start) /
							       (double)(last - readings));
	if (!job_wait(progress->job, progress->turn_seconds) || !read_count(progress))
		return false;
	/* A late counter would give a turn the work of the one before. */
	gap = longest_gap(progress, readings, last + 1 - readings);
	progress->settle_seconds = MAX(progress->settle_seconds, gap);
	progress->turn_seconds = MAX(progress->turn_seconds, 2 * gap);
	/* In an idle database it grows by about the same each time, however long we wait in
	 * between. */
	growth = progress->last.count - last->count;
	if (MAX(most, growth) > 4 * MIN(least, growth) || most <= 0)
		return true;
	cli_warn("the counter does not move, except by its own runs; keep the job busy");
	return false;
}

bool progress_begin(struct progress *progress)
{
	progress->settle_seconds = MIN_SETTLE_SECONDS;
	progress->turn_seconds = MIN_TURN_SECONDS;
	progress->end_of_start = progress->job->argv ? hp_now_seconds() + START_SECONDS : 0;
	return await_step(progress) && (!progress->counter || study_counter(progress));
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
