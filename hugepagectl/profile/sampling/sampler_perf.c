/* Sampling with perf events, steadily or in bursts: see pace.h. */
#include <math.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "hugepagectl/profile/sampling/events.h"
#include "hugepagectl/profile/sampling/pace.h"
#include "hugepagectl/util/clock.h"

#define DRAIN_SECONDS 0.05

struct figures {
	double cpu_seconds, user_seconds, misses;
};

static struct events events;
static struct {
	double since;		 /* the start of this interval, or of the time without events */
	struct figures at_start; /* of this interval */
	double off_seconds;
	double off_until;     /* 0 while there are events */
	struct figures rates; /* in the last interval, which stands for the off time after it too */
} perf;

static void count_time(double now)
{
	struct recording *recording = events.recording;
	double seconds = recording->is_counting ? now - perf.since : 0;

	recording->cpu_seconds += perf.rates.cpu_seconds * seconds;
	recording->user_seconds += perf.rates.user_seconds * seconds;
	recording->itlb_misses += perf.rates.misses * seconds;
	perf.since = now;
}

/* Where there are many switches, it is mostly their records that a full buffer has lost. */
static struct interval end_interval(void)
{
	struct figures now = { events_cpu_seconds(&events), 0, events_misses(&events) };
	double time = hp_now_seconds(), seconds = time - perf.since;
	struct interval interval = { events.frequency, seconds,
				     now.cpu_seconds - perf.at_start.cpu_seconds, 0 };

	events_drain(&events, true);
	if (events.nr_switches > events.nr_samples) {
		events.nr_switches += events.nr_lost;
		events.nr_lost = 0;
	}
	interval.nr_switches = (double)events.nr_switches;
	perf.rates = (struct figures){ interval.cpu_seconds / seconds,
				       (double)(events.nr_samples + events.nr_lost) /
					       events.frequency / seconds,
				       (now.misses - perf.at_start.misses) / seconds };
	count_time(time);
	events.recording->nr_lost += events.recording->is_counting ? events.nr_lost : 0;
	events.nr_samples = events.nr_switches = events.nr_lost = 0;
	perf.at_start = now;
	return interval;
}

/* A process that starts and ends while the events are off is missed. */
static void switch_on(void)
{
	count_time(hp_now_seconds());
	perf.at_start = (struct figures){ 0 };
	perf.off_until = 0;
	events.waits_for_exec = false;
	events_open(&events);
}

static void switch_off(const struct interval *interval)
{
	events_drain(&events, true);
	events_close(&events);
	events.nr_samples = events.nr_switches = events.nr_lost = 0;
	/* A server is often idle for a moment, and will then go on as before. */
	if (!pace_is_idle(interval)) {
		events.frequency = pace_wants_bursts(interval) ? BURST_HZ : STEADY_HZ;
		perf.off_seconds = pace_off_seconds(interval);
	}
	perf.off_until = hp_now_seconds() + perf.off_seconds;
}

static double work(void)
{
	bool is_burst = events.counts_switches && events.frequency > STEADY_HZ;
	double now = hp_now_seconds();
	struct interval interval;

	child_reap(&events.recording->command);
	if (now < perf.off_until)
		return MIN(perf.off_until - now, DRAIN_SECONDS);
	if (perf.off_until > 0) {
		switch_on();
		return is_burst ? BURST_SECONDS : DRAIN_SECONDS;
	}
	if (is_burst || events.nr_switches >= MIN_SWITCHES) {
		interval = end_interval();
		if (is_burst || pace_wants_bursts(&interval))
			switch_off(&interval);
	} else {
		events_drain(&events, false);
	}
	return DRAIN_SECONDS;
}

static void count_until_now(void)
{
	if (perf.off_until > 0)
		count_time(hp_now_seconds());
	else
		end_interval();
}

static void end(void)
{
	count_until_now();
	events_close(&events);
	perf.off_until = INFINITY;
}

static int open_sampler(struct recording *recording)
{
	struct rlimit limit;
	int err;

	events = (struct events){ recording,
				  recording->frequency > 0 ? recording->frequency : STEADY_HZ,
				  .waits_for_exec = recording->command.argv,
				  .counts_switches = recording->frequency <= 0 };
	perf.since = hp_now_seconds();
	/* A command has been forked by now, and keeps the limit that it had. */
	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	err = events_open(&events);
	if (err)
		events_close(&events);
	return err;
}

const struct sampler perf_sampler = { "perf", open_sampler, work, count_until_now, end };
