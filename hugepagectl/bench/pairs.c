#include "hugepagectl/bench/pairs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/bench/variables.h"
#include "hugepagectl/spawn/holder.h"
#include "hugepagectl/util/cli.h"
#include "libhp/cache/waste.h"

/* The timed runs of one side. */
struct series {
	struct pairs_side *side;
	double *seconds, *misses; /* one for each pair */
};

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
static int check_run(const struct pairs *pairs, const struct hp_command *command, const char *title,
		     int err, const struct hp_sample *sample)
{
	if (!err && !sample->status)
		return 0;
	show_progress(pairs, -1);
	if (err)
		return cli_error("cannot run %s: %s", command->argv[0], strerror(-err));
	if (WIFSIGNALED(sample->status))
		return cli_error("%s was killed (%s) %s", command->argv[0],
				 strsignal(WTERMSIG(sample->status)), title);
	return cli_error("%s exited with %d %s; bench needs every run to succeed", command->argv[0],
			 WEXITSTATUS(sample->status), title);
}

static int run_checked(const struct pairs *pairs, const struct hp_command *command,
		       const char *title, struct hp_sample *sample)
{
	int err = hp_sample_take(command, &hp_itlb_misses, sample);

	return check_run(pairs, command, title, err, sample);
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
	char *argv[] = { (char *)"sh", (char *)"-c", pairs->prepare, NULL };
	struct hp_command command = { argv, pairs->prepare_envp, .shows_errors = true };
	struct hp_sample sample;

	if (check_input(pairs) ||
	    (pairs->prepare && run_checked(pairs, &command, "in --prepare", &sample)))
		return EXIT_ERROR;
	if (pairs->input_start >= 0)
		lseek(STDIN_FILENO, pairs->input_start, SEEK_SET);
	hp_waste_forget();
	return 0;
}

/* One run of the command. */
struct run {
	struct hp_command command;
	struct hp_job job;
	char *variable, **envp;
};

static struct run begin_run(const struct pairs *pairs, const struct pairs_side *side)
{
	struct run run = { 0 };

	if (side->has_job) {
		run.job = holder_start(NULL);
		run.variable = holder_variable(&run.job);
	}
	run.envp = variables_copy(side->envp, run.variable);
	run.command = (struct hp_command){ pairs->argv, run.envp,
					   .reads_input = pairs->input_start >= 0 };
	return run;
}

static void end_run(struct run *run)
{
	holder_end(&run->job);
	free(run->envp);
	free(run->variable);
}

static int run_side(const struct pairs *pairs, const struct pairs_side *side, bool shows_errors,
		    struct hp_sample *sample)
{
	struct run run;
	int status;

	if (prepare(pairs))
		return EXIT_ERROR;
	run = begin_run(pairs, side);
	run.command.shows_errors = shows_errors;
	status = run_checked(pairs, &run.command, side->title, sample);
	end_run(&run);
	return status;
}

/* The untimed run that fills the caches also tells how much code is huge. */
static int warm_up(const struct pairs *pairs, struct pairs_side *side)
{
	struct hp_sample sample;
	struct run run;

	if (prepare(pairs))
		return EXIT_ERROR;
	run = begin_run(pairs, side);
	side->census = hp_census_take(&run.command);
	end_run(&run);
	if (side->census.is_known)
		return 0;
	/* Either the command fails anyway, and its own message helps, or tracing is to blame. */
	if (run_side(pairs, side, true, &sample))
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

static int time_run(const struct pairs *pairs, struct series *series, long pair)
{
	struct hp_sample sample;

	if (run_side(pairs, series->side, false, &sample))
		return EXIT_ERROR;
	series->seconds[pair] = sample.seconds;
	series->misses[pair] = sample.events;
	return 0;
}

/* The sides take turns to go first, so that drift and warm caches favour neither. */
static int time_runs(const struct pairs *pairs, struct series both[2])
{
	for (long pair = 0; pair < pairs->count; pair++) {
		show_progress(pairs, pair);
		if (time_run(pairs, &both[pair % 2], pair) ||
		    time_run(pairs, &both[1 - pair % 2], pair))
			return EXIT_ERROR;
	}
	show_progress(pairs, -1);
	return check_input(pairs);
}

static struct hp_estimate estimate_ratio(const double *baseline, const double *huge, long nr_pairs)
{
	double *ratios = cli_must(calloc(nr_pairs, sizeof(*ratios)));
	struct hp_estimate ratio;

	for (long pair = 0; pair < nr_pairs; pair++)
		ratios[pair] = huge[pair] / baseline[pair];
	ratio = hp_stats_estimate(ratios, nr_pairs);
	free(ratios);
	return ratio;
}

/* -1 when any run had no counter. */
static long long median_count(double *counts, long nr_counts)
{
	for (long i = 0; i < nr_counts; i++)
		if (isnan(counts[i]))
			return -1;
	return (long long)hp_stats_median(counts, nr_counts);
}

static void summarise(struct pairs *pairs, struct series both[2])
{
	/* The ratio comes first: taking a median sorts the runs, which breaks up the pairs. */
	pairs->ratio = estimate_ratio(both[0].seconds, both[1].seconds, pairs->count);
	for (size_t i = 0; i < 2; i++) {
		both[i].side->seconds = hp_stats_median(both[i].seconds, pairs->count);
		both[i].side->nr_misses = median_count(both[i].misses, pairs->count);
	}
}

int pairs_time(struct pairs *pairs)
{
	struct series both[2] = { { .side = &pairs->baseline }, { .side = &pairs->huge } };
	int status;

	for (size_t i = 0; i < 2; i++) {
		both[i].seconds = cli_must(calloc(pairs->count, sizeof(double)));
		both[i].misses = cli_must(calloc(pairs->count, sizeof(double)));
	}
	status = time_runs(pairs, both);
	if (!status)
		summarise(pairs, both);
	for (size_t i = 0; i < 2; i++) {
		free(both[i].seconds);
		free(both[i].misses);
	}
	return status;
}
