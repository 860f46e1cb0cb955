/* Sampling with perf events, steadily or in bursts: see pace.h. */
#include <math.h>
#include <sys/resource.h>

#include "hugepagectl/profile/sampling/events.h"
#include "hugepagectl/profile/sampling/pace.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define DRAIN_SECONDS 0.05

struct figures {
	double cpu_seconds, user_seconds, misses;
};

struct perf_sampler {
	struct sampler base;
	struct events events;
	double since;		 /* the start of this interval, or of the time without events */
	struct figures at_start; /* of this interval */
	double off_seconds;
	double off_until;     /* 0 while there are events */
	struct figures rates; /* in the last interval, which stands for the off time after it too */
};

static void count_time(struct perf_sampler *perf, double now)
{
	struct recording *recording = perf->base.recording;
	double seconds = perf->base.is_counting ? now - perf->since : 0;

	recording->cpu_seconds += perf->rates.cpu_seconds * seconds;
	recording->user_seconds += perf->rates.user_seconds * seconds;
	recording->itlb_misses += perf->rates.misses * seconds;
	perf->since = now;
}

/* Where there are many switches, it is mostly their records that a full buffer has lost. */
static struct interval end_interval(struct perf_sampler *perf, bool takes_all)
{
	struct events *events = &perf->events;
	struct figures now = { events_cpu_seconds(events), 0, events_misses(events) };
	double time = hp_now_seconds();
	struct interval interval = { events->frequency, time - perf->since,
				     now.cpu_seconds - perf->at_start.cpu_seconds, 0 };

	events_drain(events, takes_all);
	if (events->nr_switches > events->nr_samples) {
		events->nr_switches += events->nr_lost;
		events->nr_lost = 0;
	}
	interval.nr_switches = (double)events->nr_switches;
	perf->rates = (struct figures){ interval.cpu_seconds / interval.seconds,
					(double)(events->nr_samples + events->nr_lost) /
						events->frequency / interval.seconds,
					(now.misses - perf->at_start.misses) / interval.seconds };
	count_time(perf, time);
	perf->base.recording->nr_lost += perf->base.is_counting ? events->nr_lost : 0;
	events->nr_samples = events->nr_switches = events->nr_lost = 0;
	perf->at_start = now;
	return interval;
}

/* A process that starts and ends while the events are off is missed. */
static void switch_on(struct perf_sampler *perf)
{
	count_time(perf, hp_now_seconds());
	perf->at_start = (struct figures){ 0 };
	perf->off_until = 0;
	perf->events.waits_for_exec = false;
	events_open(&perf->events);
}

static void switch_off(struct perf_sampler *perf, const struct interval *interval)
{
	events_drain(&perf->events, true);
	events_close(&perf->events);
	perf->events.nr_samples = perf->events.nr_switches = perf->events.nr_lost = 0;
	/* A server is often idle for a moment, and will then go on as before. */
	if (!pace_is_idle(interval)) {
		perf->events.frequency = pace_wants_bursts(interval) ? BURST_HZ : STEADY_HZ;
		perf->off_seconds = pace_off_seconds(interval);
	}
	perf->off_until = hp_now_seconds() + perf->off_seconds;
}

static double work(struct sampler *sampler)
{
	struct perf_sampler *perf = (struct perf_sampler *)sampler;
	struct events *events = &perf->events;
	bool is_burst = events->counts_switches && events->frequency > STEADY_HZ;
	double now = hp_now_seconds();
	struct interval interval;

	if (perf->off_until > 0) {
		if (now < perf->off_until)
			return perf->off_until - now < DRAIN_SECONDS ? perf->off_until - now :
								       DRAIN_SECONDS;
		switch_on(perf);
		return is_burst ? BURST_SECONDS : DRAIN_SECONDS;
	}
	if (is_burst || events->nr_switches >= MIN_SWITCHES) {
		interval = end_interval(perf, true);
		if (is_burst || pace_wants_bursts(&interval))
			switch_off(perf, &interval);
	} else {
		events_drain(events, false);
	}
	return DRAIN_SECONDS;
}

/* Called just before is_counting changes, so that each side of that moment counts as it should. */
static void count_until_now(struct sampler *sampler)
{
	struct perf_sampler *perf = (struct perf_sampler *)sampler;

	if (perf->off_until > 0)
		count_time(perf, hp_now_seconds());
	else
		end_interval(perf, true);
}

static void end(struct sampler *sampler)
{
	struct perf_sampler *perf = (struct perf_sampler *)sampler;

	count_until_now(sampler);
	sampler->recording->nr_lost += sampler->recording->spaces.nr_unknown;
	events_close(&perf->events);
	perf->off_until = INFINITY;
}

static void free_sampler(struct sampler *sampler)
{
	events_close(&((struct perf_sampler *)sampler)->events);
	free(sampler);
}

/* A command has been forked by now, and keeps the limit that it had. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

int perf_sampler_open(struct target *target, struct recording *recording, double frequency,
		      struct sampler **sampler)
{
	struct perf_sampler *perf = cli_must(calloc(1, sizeof(*perf)));
	int err;

	perf->base = (struct sampler){ work,	  count_until_now, end,	 free_sampler,
				       recording, target,	   false };
	perf->events = (struct events){ .sampler = &perf->base,
					.frequency = frequency > 0 ? frequency : STEADY_HZ,
					.waits_for_exec = target->argv,
					.counts_switches = frequency <= 0 };
	perf->since = hp_now_seconds();
	recording->method = "perf";
	raise_descriptor_limit();
	err = events_open(&perf->events);
	if (err)
		free_sampler(&perf->base);
	else
		*sampler = &perf->base;
	return err;
}
