#include "hugepagectl/bench/live/live.h"

#include "hugepagectl/bench/live/load.h"
#include "hugepagectl/bench/live/report.h"
#include "hugepagectl/bench/progress/progress.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"
#include "hugepagectl/util/stats.h"
#include "libhp/memory/shm.h"
#include "libhp/memory/spare.h"

/* A turn does not count if more of the job's CPU time than this was on the wrong side. */
#define MAX_ASTRAY 0.1
/* A job that makes steady progress has so many more turns to load large code, or to let us in. */
#define TURNS_FOR_CODE 8
/*
 * The kernel counts a running thread's CPU time at its ticks, and a switch often ends at one. So
 * each wait gets a random part, or the rounding would favour one side. This is a multiple of every
 * tick.
 */
#define JITTER_SECONDS 0.02

struct live {
	const struct live_request *request;
	struct job job;
	struct sides sides;
	struct progress progress;
	struct findings findings;
	struct map thread_times;
};

/* False when the measurement is over. */
static bool take_turn(struct live *live, enum side side, struct turn *turn)
{
	struct progress *progress = &live->progress;
	struct reading start;
	struct load load;

	sides_switch(&live->sides, side);
	if (!progress_await(progress, progress->settle_seconds + drand48() * JITTER_SECONDS))
		return false;
	start = progress->last;
	load_begin(&load, &live->sides);
	if (!progress_await(progress, progress->turn_seconds + drand48() * JITTER_SECONDS))
		return false;
	load_end(&load, &live->sides);
	*turn = (struct turn){ progress_rate(progress, start), start, load.own, load.children };
	if (load.astray > MAX_ASTRAY * load.own)
		turn->per_second = 0;
	return true;
}

/* A pair is one turn on each side, in a random order. Returns as above. */
static bool take_pair(struct live *live)
{
	struct findings *findings = &live->findings;
	enum side first = drand48() < 0.5 ? SIDE_PLAIN : SIDE_HUGE;
	struct pair pair;
	struct turn *plain = &pair.turns[SIDE_PLAIN], *huge = &pair.turns[SIDE_HUGE];

	if (!take_turn(live, first, &pair.turns[first]) ||
	    !take_turn(live, (enum side) !first, &pair.turns[!first]))
		return false;
	if (plain->per_second > 0 && huge->per_second > 0 &&
	    reading_fits(plain->start, huge->start))
		*cli_append(findings->pairs, findings->nr_pairs) = pair;
	return true;
}

/* A job whose huge code has doubled was still starting, so the measurement begins again. */
static void take_pairs(struct live *live)
{
	const size_t *huge_bytes = &live->sides.usage[SIDE_HUGE].huge_bytes;
	struct findings *findings = &live->findings;
	size_t at_start = 0;
	double start = 0;

	srand48((long)(hp_now_seconds() * 1e6));
	while (findings->seconds < live->progress.seconds) {
		if (start <= 0 || *huge_bytes > 2 * at_start) {
			at_start = *huge_bytes;
			findings->nr_pairs = 0;
			live->progress.stalled_seconds = 0;
			map_free(&live->thread_times);
			load_of_busiest_thread(&live->sides, &live->thread_times);
			start = job_now(&live->job);
		}
		if (!take_pair(live))
			return;
		findings->busiest_seconds =
			load_of_busiest_thread(&live->sides, &live->thread_times);
		findings->seconds = job_now(&live->job) - start - live->progress.stalled_seconds;
	}
}

/* Fills the copies, so no turn follows this switch. False if there is nothing to compare. */
static bool find_code(struct live *live)
{
	const struct switching *switching = &live->sides.switching;

	for (int i = 0; i < TURNS_FOR_CODE; i++) {
		sides_switch(&live->sides, SIDE_HUGE);
		if (switching->nr_segments || switching->reasons || live->sides.refusals)
			return switching->nr_segments;
		if (switching->has_unselected) {
			cli_warn(
				"the options select none of the job's large code, so both sides are the same");
			return true;
		}
		if (!progress_await(&live->progress, live->progress.turn_seconds))
			break;
	}
	return false;
}

static int measure(struct live *live, bool has_large_share)
{
	const struct live_request *request = live->request;
	struct findings *findings = &live->findings;
	bool has_begun =
		job_wait(&live->job, (double)request->delay) && progress_begin(&live->progress);
	bool has_code, has_ended, is_back;
	int status, result;

	if (!hp_memory_spare(0, has_large_share, &findings->spare_bytes))
		findings->spare_bytes = 0;
	has_code = has_begun && find_code(live);
	if (has_code) {
		cli_warn("measuring for about %ld seconds; then the job %s", request->seconds,
			 request->argv ? "is ended" : "goes on as before");
		take_pairs(live);
	}
	has_ended = process_has_ended(live->job.pid);
	is_back = request->argv || sides_restore(&live->sides);
	status = job_finish(&live->job);
	live_tell_of_reasons(&live->sides);
	if (has_ended && !guard_must_end())
		cli_warn("the job ended after %zu pair%s of turns%s", findings->nr_pairs,
			 cli_plural(findings->nr_pairs),
			 findings->nr_pairs < HP_STATS_MIN_VALUES ?
				 "; to measure a short job, leave out --live" :
				 "");
	else if (has_begun && !has_code && !live->progress.has_failed && !guard_must_end())
		return live_tell_of_no_code(&live->sides);
	if (live->progress.has_failed || !findings->nr_pairs)
		return cli_error("there is no result");
	result = live_report(findings, &live->sides, request->json);
	return status || !is_back ? EXIT_ERROR : result;
}

/*
 * The user's variables are meant for `run`. Here the backend is always shm, without a cache: thp
 * would make the file huge for both sides.
 */
static int make_settings(struct launch *launch, struct switching *switching,
			 struct hp_settings *of_run)
{
	enum hp_reason reason = hp_shm_check(false);

	if (reason)
		return cli_error(
			"--live needs the shm backend, but %s; try bench without --live",
			reason == HP_SHM_UNSUPPORTED ?
				"the kernel lacks or denies MADV_COLLAPSE (Linux 6.1, or a backport)" :
				hp_reason_text(reason));
	if (launch_load_profile(launch))
		return EXIT_ERROR;
	launch_settings(launch, of_run);
	switching->run_has_thp = of_run->nr_backends && of_run->backends[0] == HP_THP;
	launch->values[HP_VAR_BACKEND] = "shm";
	launch_settings(launch, &switching->settings);
	switching->settings.cache = NULL;
	switching->settings.symbols = false;
	switching->settings.always_copies = true;
	return 0;
}

int live_run(const struct live_request *request, struct launch *launch)
{
	static struct live live;
	struct hp_settings of_run;

	live = (struct live){
		.request = request,
		.job = { .argv = request->argv,
			 .pid = request->pid,
			 .output.spares_stdout = request->json },
		.sides = { .is_ours = request->argv,
			   .switching.max_pause = (double)request->max_pause_ms / 1000 },
		.findings.has_counter = request->counter,
		.progress = { &live.job, request->counter, .seconds = (double)request->seconds },
	};
	if (!proc_has_our_pids())
		return cli_error(
			"--live needs a /proc that shows the processes of this PID namespace");
	if (make_settings(launch, &live.sides.switching, &of_run))
		return EXIT_ERROR;
	live.findings.reach = tlb_reach_probe();
	if (job_begin(&live.job))
		return EXIT_ERROR;
	live.sides.root = live.job.pid;
	return measure(&live, of_run.has_large_share);
}
