/*
 * How often to sample with perf events, so that the job loses less than 2%. Pure.
 *
 * A sample costs an interrupt. But the kernel also sets a timer each time that a sampled thread
 * goes on or off a CPU, and for a database that costs far more. So a job with many switches is
 * sampled in short bursts at a high rate, and has no events at all in between.
 */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_PACE_H
#define HUGEPAGECTL_PROFILE_SAMPLING_PACE_H

#include <stdbool.h>

/* Primes, so that the samples do not fall together with a timer of the program. */
#define STEADY_HZ 241
#define BURST_HZ 4001
#define BURST_SECONDS 0.02
/* Fewer say nothing about the job. */
#define MIN_SWITCHES 128

/* An interval in which the job had events. */
struct interval {
	double frequency;
	double seconds, cpu_seconds;
	double nr_switches; /* on and off count one each */
};

bool pace_is_idle(const struct interval *interval);
bool pace_wants_bursts(const struct interval *interval);
/* How long the events must then stay off. */
double pace_off_seconds(const struct interval *interval);

#endif
