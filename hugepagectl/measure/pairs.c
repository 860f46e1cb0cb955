#include "hugepagectl/measure/pairs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/measure/slices.h"

/* A command that keeps no more CPUs busy than this loses nothing on a single one. */
#define MAX_SERIAL_CPUS 1.1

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

static int prepare(const struct pairs *pairs)
{
	char *argv[] = { (char *)"sh", (char *)"-c", pairs->prepare, NULL };
	struct hp_command command = { argv, pairs->prepare_envp, .shows_errors = true };
	struct hp_sample sample;

	return pairs->prepare ? run_checked(pairs, &command, "in --prepare", &sample) : 0;
}

struct clocks {
	double wall, cpu;
};

static struct clocks read_clocks(void)
{
	return (struct clocks){ hp_now_seconds(), hp_children_cpu_seconds() };
}

static double nr_busy_cpus_since(struct clocks start)
{
	struct clocks now = read_clocks();

	return (now.cpu - start.cpu) / (now.wall - start.wall);
}

/* The untimed run that fills the caches also tells how much code is huge. */
static int warm_up(const struct pairs *pairs, struct pairs_side *side)
{
	struct hp_command command = { pairs->argv, side->envp, .shows_errors = false };
	struct hp_sample sample;
	struct clocks start;

	if (prepare(pairs))
		return EXIT_ERROR;
	start = read_clocks();
	side->census = hp_census_take(&command);
	side->nr_busy_cpus = nr_busy_cpus_since(start);
	if (side->census.is_known)
		return 0;
	/* Either the command fails anyway, and its own message helps, or tracing is to blame. */
	command.shows_errors = true;
	if (prepare(pairs))
		return EXIT_ERROR;
	start = read_clocks();
	if (run_checked(pairs, &command, side->title, &sample))
		return EXIT_ERROR;
	side->nr_busy_cpus = nr_busy_cpus_since(start);
	cli_warn("%s cannot be traced %s, so how much code is huge stays unknown", pairs->argv[0],
		 side->title);
	return 0;
}

int pairs_warm_up(struct pairs *pairs)
{
	/* The baseline second, to see what the huge side has done to the page cache. */
	return warm_up(pairs, &pairs->huge) || warm_up(pairs, &pairs->baseline) ? EXIT_ERROR : 0;
}

static void record(struct series *series, long pair, const struct hp_sample *sample)
{
	series->seconds[pair] = sample->seconds;
	series->misses[pair] = sample->events;
}

static int time_run(const struct pairs *pairs, struct series *series, long pair)
{
	struct hp_command command = { pairs->argv, series->side->envp, .shows_errors = false };
	struct hp_sample sample;

	if (prepare(pairs) || run_checked(pairs, &command, series->side->title, &sample))
		return EXIT_ERROR;
	record(series, pair, &sample);
	return 0;
}

static int time_sliced_pair(const struct pairs *pairs, struct series *order[2], long pair)
{
	struct sliced_run runs[2] = { { .command = { pairs->argv, order[0]->side->envp } },
				      { .command = { pairs->argv, order[1]->side->envp } } };

	if (prepare(pairs))
		return EXIT_ERROR;
	slices_run(runs);
	for (size_t i = 0; i < 2; i++) {
		if (check_run(pairs, &runs[i].command, order[i]->side->title, runs[i].err,
			      &runs[i].sample))
			return cli_error("with --sliced both sides run at once; "
					 "do they share a port or an output?");
		record(order[i], pair, &runs[i].sample);
	}
	return 0;
}

static int time_pair(const struct pairs *pairs, struct series *order[2], long pair)
{
	if (pairs->sliced)
		return time_sliced_pair(pairs, order, pair);
	return time_run(pairs, order[0], pair) || time_run(pairs, order[1], pair) ? EXIT_ERROR : 0;
}

/* The sides take turns to go first, so that drift and warm caches favour neither. */
static int time_runs(const struct pairs *pairs, struct series both[2])
{
	for (long pair = 0; pair < pairs->count; pair++) {
		struct series *order[2] = { &both[pair % 2], &both[1 - pair % 2] };

		show_progress(pairs, pair);
		if (time_pair(pairs, order, pair))
			return EXIT_ERROR;
	}
	show_progress(pairs, -1);
	return 0;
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
	if (pairs->sliced &&
	    MAX(pairs->baseline.nr_busy_cpus, pairs->huge.nr_busy_cpus) <= MAX_SERIAL_CPUS)
		pairs->on_one_cpu = slices_use_one_cpu();
	status = time_runs(pairs, both);
	if (!status)
		summarise(pairs, both);
	for (size_t i = 0; i < 2; i++) {
		free(both[i].seconds);
		free(both[i].misses);
	}
	return status;
}
