#include "hugepagectl/bench/pairs.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "hugepagectl/proc/environment.h"
#include "hugepagectl/spawn/holder.h"
#include "hugepagectl/util/cli.h"
#include "libhp/cache/waste.h"

/* Shows @done of the pairs on a terminal; a negative number clears the line. */
static void show_progress(const struct pairs *pairs, long done)
{
	if (!isatty(STDERR_FILENO))
		return;
	fputs("\r\033[K", stderr);
	if (done >= 0)
		fprintf(stderr, "%ld of %ld pairs", done, pairs->count);
}

/* Every run must succeed: the time of a failed one means nothing. */
static int run_checked(const struct pairs *pairs, struct child command, const char *title,
		       struct hp_sample *sample)
{
	int err = hp_sample_take(command, &hp_itlb_misses, sample);
	char more[96];

	if (!err && !sample->status)
		return 0;
	show_progress(pairs, -1);
	snprintf(more, sizeof(more), " %s; bench needs every run to succeed", title);
	if (!err)
		return child_tell_of_failure(command.argv[0], sample->status, more);
	child_complain(command.argv[0], err);
	return EXIT_ERROR;
}

/* A pipe can be read only once. One that stays empty, as under ssh or in a CI job, does no harm. */
static int check_input(const struct pairs *pairs)
{
	int nr_bytes = 0;

	if (pairs->input_start >= 0 || isatty(STDIN_FILENO) ||
	    ioctl(STDIN_FILENO, FIONREAD, &nr_bytes) || !nr_bytes)
		return 0;
	show_progress(pairs, -1);
	return cli_error(
		"standard input is a pipe, which only one run could read; redirect it from a file, or from /dev/null");
}

/*
 * Makes the next run like the first. Short runs before it would make the runtime stop copying, and
 * then the timed runs would not have the huge pages that the report shows.
 */
static int prepare(const struct pairs *pairs)
{
	char *argv[] = { (char *)"sh", (char *)"-c", (char *)pairs->prepare, NULL };
	struct child command = { argv, pairs->prepare_envp, .stdio = { CHILD_NULL, CHILD_NULL } };
	struct hp_sample sample;

	if (check_input(pairs) ||
	    (pairs->prepare && run_checked(pairs, command, "in --prepare", &sample)))
		return EXIT_ERROR;
	if (pairs->input_start >= 0)
		lseek(STDIN_FILENO, pairs->input_start, SEEK_SET);
	hp_waste_forget();
	return 0;
}

/* One run, after prepare(). Without a @sample it takes the census of @side. */
static int run_side(const struct pairs *pairs, struct pairs_side *side, bool shows_errors,
		    struct hp_sample *sample)
{
	struct child command = { pairs->argv,
				 .stdio = { pairs->input_start >= 0 ? 0 : CHILD_NULL, CHILD_NULL,
					    shows_errors ? 0 : CHILD_NULL } };
	struct hp_job job = { 0 };
	char *variable = NULL;
	int status = 0;

	if (prepare(pairs))
		return EXIT_ERROR;
	if (side->has_job) {
		job = holder_start(NULL);
		variable = holder_variable(&job);
	}
	command.envp = hp_environment_with(side->envp, variable);
	if (sample)
		status = run_checked(pairs, command, side->title, sample);
	else
		side->census = hp_census_take(command);
	holder_end(&job);
	free((void *)command.envp);
	free(variable);
	return status;
}

/* The untimed run that fills the caches also tells how much code is huge. */
static int warm_up(const struct pairs *pairs, struct pairs_side *side)
{
	if (run_side(pairs, side, false, NULL))
		return EXIT_ERROR;
	if (side->census.is_known)
		return 0;
	/* Either the command fails anyway, and its own message helps, or tracing is to blame. */
	if (run_side(pairs, side, true, &(struct hp_sample){ 0 }))
		return EXIT_ERROR;
	cli_warn("%s cannot be traced %s, so how much code is huge stays unknown", pairs->argv[0],
		 side->title);
	return 0;
}

int pairs_warm_up(struct pairs *pairs)
{
	pairs->input_start = isatty(STDIN_FILENO) ? -1 : lseek(STDIN_FILENO, 0, SEEK_CUR);
	/* The baseline second, to see what the huge side has done to the page cache. */
	return warm_up(pairs, &pairs->huge) || warm_up(pairs, &pairs->baseline) ? EXIT_ERROR : 0;
}

/* The sides take turns to go first, so that drift and warm caches favour neither. */
static int time_runs(struct pairs *pairs, struct hp_sample *baseline, struct hp_sample *huge)
{
	for (long run = 0; run < 2 * pairs->count; run++) {
		long pair = run / 2;
		bool is_huge = (run + pair) % 2;

		if (run % 2 == 0)
			show_progress(pairs, pair);
		if (run_side(pairs, is_huge ? &pairs->huge : &pairs->baseline, false,
			     is_huge ? &huge[pair] : &baseline[pair]))
			return EXIT_ERROR;
	}
	show_progress(pairs, -1);
	return check_input(pairs);
}

/* @values is room for @count numbers. */
static void summarise(struct pairs_side *side, const struct hp_sample *samples, double *values,
		      long count)
{
	bool has_counter = true;

	for (long i = 0; i < count; i++)
		values[i] = samples[i].seconds;
	side->seconds = hp_stats_median(values, count);
	for (long i = 0; i < count; i++)
		has_counter &= !isnan(values[i] = samples[i].events);
	side->nr_misses = has_counter ? (long long)hp_stats_median(values, count) : -1;
}

int pairs_time(struct pairs *pairs)
{
	struct hp_sample *baseline = cli_must(calloc(2 * pairs->count, sizeof(*baseline)));
	struct hp_sample *huge = baseline + pairs->count;
	double *values = cli_must(calloc(pairs->count, sizeof(*values)));
	int status = time_runs(pairs, baseline, huge);

	if (!status) {
		for (long i = 0; i < pairs->count; i++)
			values[i] = huge[i].seconds / baseline[i].seconds;
		pairs->ratio = hp_stats_estimate(values, pairs->count);
		summarise(&pairs->baseline, baseline, values, pairs->count);
		summarise(&pairs->huge, huge, values, pairs->count);
	}
	free(values);
	free(baseline);
	return status;
}
