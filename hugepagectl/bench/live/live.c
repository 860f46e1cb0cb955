#include "hugepagectl/bench/live/live.h"

#include <sys/param.h>

#include "hugepagectl/bench/common/result.h"
#include "hugepagectl/bench/live/progress.h"
#include "hugepagectl/bench/live/sides.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"
#include "libhp/memory/shm.h"

/* The longest wait for a step is this fraction of --seconds, and at least MIN_WAIT_SECONDS. */
#define WAIT_FRACTION 0.25
#define MIN_WAIT_SECONDS 5.0

struct live {
	const struct live_request *request;
	struct job job;
	struct sides sides;
	struct progress progress;
	struct result result;
	double *per_second[2]; /* the progress in each pair, by enum side */
	double *ratios;	       /* of each pair */
	double seconds;	       /* that the pairs took, with the switches */
};

/*
 * A pair is one turn on each side, in a random order. One with a switch that has failed is left
 * out. False when the measurement is over.
 */
static bool take_pair(struct live *live)
{
	enum side side = drand48() < 0.5 ? SIDE_SMALL : SIDE_HUGE;
	double per_second[2];

	for (int i = 0; i < 2; i++, side = side == SIDE_HUGE ? SIDE_SMALL : SIDE_HUGE) {
		if (!sides_switch(&live->sides, side))
			return job_wait(&live->job, live->progress.turn_seconds);
		if (!progress_measure(&live->progress, &per_second[side]))
			return false;
	}
	for (int i = 0; i < 2; i++) {
		size_t count = live->result.nr_pairs;

		*cli_append(live->per_second[i], count) = per_second[i];
	}
	*cli_append(live->ratios, live->result.nr_pairs) =
		per_second[SIDE_SMALL] / per_second[SIDE_HUGE];
	return true;
}

/* False if the job has large code, but none can move. */
static bool take_pairs(struct live *live)
{
	struct sides *sides = &live->sides;
	double start;

	/* The first switch fills the copies, so no turn follows it. */
	sides_switch(sides, SIDE_HUGE);
	if (!sides->switching.copies.peak_bytes && (sides->refusals || sides->switching.reasons))
		return false;
	start = hp_now_seconds();
	srand48((long)(start * 1e6));
	while (live->seconds < (double)live->request->seconds && take_pair(live))
		live->seconds = hp_now_seconds() - start;
	return true;
}

static double median_rate(const struct live *live, enum side side)
{
	return hp_stats_median(live->per_second[side], live->result.nr_pairs);
}

static long seconds_needed(const struct live *live)
{
	return 1 + (long)(live->seconds / (double)live->result.nr_pairs *
			  (double)result_nr_needed(&live->result));
}

static json_t *describe_side(const struct live *live, enum side side)
{
	const struct side_usage *usage = &live->sides.usage[side];

	return json_pack("{sf sI sI}", "progress_per_second", median_rate(live, side), "code_bytes",
			 (json_int_t)usage->code_bytes, "huge_bytes",
			 (json_int_t)usage->huge_bytes);
}

static void print_json(const struct live *live)
{
	bool is_inconclusive = hp_stats_verdict(live->result.ratio) == HP_INCONCLUSIVE;
	json_t *root = result_describe(&live->result);
	json_t *more = cli_must(json_pack(
		"{sf so? sI so so}", "seconds", live->seconds, "seconds_needed",
		is_inconclusive ? json_integer(seconds_needed(live)) : NULL, "memory_bytes",
		(json_int_t)live->sides.switching.copies.peak_bytes, "baseline",
		describe_side(live, SIDE_SMALL), "huge", describe_side(live, SIDE_HUGE)));

	json_object_update(root, more);
	json_decref(more);
	cli_print_json(stdout, root);
}

static void print_text(const struct live *live)
{
	struct table table = { .alignment = "lr" };
	char *needed = cli_text("%ld seconds (--seconds)", seconds_needed(live));

	table_row(&table, NULL, "SIDE\t%s PER SECOND\tCODE ON HUGE PAGES",
		  live->request->counter ? "COUNT" : "LINES");
	for (enum side side = SIDE_SMALL; side <= SIDE_HUGE; side++)
		table_row(&table, NULL, "%s\t%.2f\t%s of %s", side == SIDE_HUGE ? "huge" : "small",
			  median_rate(live, side),
			  hp_format_size(live->sides.usage[side].huge_bytes).text,
			  hp_format_size(live->sides.usage[side].code_bytes).text);
	if (live->job.argv)
		putchar('\n');
	table_print(&table, stdout);
	printf("\nMemory:   %s for the copies of the code\n",
	       hp_format_size(live->sides.switching.copies.peak_bytes).text);
	result_print(&live->result, needed);
	free(needed);
}

static void tell_of_reasons(hp_reasons reasons)
{
	for (enum hp_reason reason = HP_OK + 1; reason < HP_NR_REASONS; reason++)
		if (reasons & HP_REASON_BIT(reason))
			cli_warn("some code was not switched (%s): %s", hp_reason_name(reason),
				 hp_reason_text(reason));
}

static int report(struct live *live)
{
	const struct side_usage *usage = live->sides.usage;
	bool are_equal = usage[SIDE_HUGE].huge_bytes <= usage[SIDE_SMALL].huge_bytes;

	live->result.ratio = hp_stats_estimate(live->ratios, live->result.nr_pairs);
	if (are_equal)
		cli_warn("no code went on huge pages, so both sides were the same");
	(live->request->json ? print_json : print_text)(live);
	return are_equal || hp_stats_verdict(live->result.ratio) == HP_SLOWER ? EXIT_FINDING :
										EXIT_FINE;
}

static int measure(struct live *live)
{
	const struct live_request *request = live->request;
	bool could_move = !progress_begin(&live->progress) || take_pairs(live);
	bool has_ended = process_has_ended(live->job.pid), is_back;
	int status, result;

	is_back = request->argv || sides_restore(&live->sides);
	status = job_finish(&live->job);
	tell_of_reasons(live->sides.switching.reasons);
	if (!could_move)
		return cli_error("none of the job's code can be switched");
	if (has_ended && !guard_must_end())
		cli_warn("the job ended after %zu pair%s of turns%s", live->result.nr_pairs,
			 cli_plural(live->result.nr_pairs),
			 live->result.nr_pairs < HP_STATS_MIN_VALUES ?
				 "; to measure a short job, leave out --live" :
				 "");
	if (live->progress.has_failed || !live->result.nr_pairs)
		return cli_error("there is no result");
	result = report(live);
	return status || !is_back ? EXIT_ERROR : result;
}

/* The user's variables are meant for `run`. Here the backend is always shm, without a cache. */
static int make_settings(struct launch *launch, struct hp_settings *settings)
{
	enum hp_reason reason = hp_shm_check(false);

	if (reason)
		return cli_error("--live needs the shm backend, but %s; try bench without --live",
				 hp_reason_text(reason));
	launch->values[HP_VAR_BACKEND] = "shm";
	if (launch_load_profile(launch))
		return EXIT_ERROR;
	launch_settings(launch, settings);
	settings->cache = NULL;
	settings->symbols = false;
	settings->always_copies = true;
	return 0;
}

int live_run(const struct live_request *request, struct launch *launch)
{
	static struct live live;

	live = (struct live){
		.request = request,
		.job = { .argv = request->argv,
			 .pid = request->pid,
			 .lines.spares_stdout = request->json },
		.sides = { .is_ours = request->argv,
			   .switching.max_pause = (double)request->max_pause_ms / 1000 },
		.progress = { .job = &live.job,
			      .counter = request->counter,
			      .max_wait = MAX(MIN_WAIT_SECONDS,
					      WAIT_FRACTION * (double)request->seconds) },
	};
	if (!proc_has_our_pids())
		return cli_error(
			"--live needs a /proc that shows the processes of this PID namespace");
	if (make_settings(launch, &live.sides.switching.settings))
		return EXIT_ERROR;
	live.result.reach = tlb_reach_probe();
	cli_warn("measuring for about %ld seconds; then the job %s", request->seconds,
		 request->argv ? "is ended" : "goes on as before");
	if (job_begin(&live.job))
		return EXIT_ERROR;
	live.sides.root = live.job.pid;
	return measure(&live);
}
