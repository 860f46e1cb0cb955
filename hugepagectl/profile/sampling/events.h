/*
 * Perf events on the kernel's CPU clock, which needs no hardware counter. Every thread gets an
 * event for each CPU, since only such events can be inherited and have a buffer too. New threads
 * and children then get theirs from the kernel. Nothing is ever stopped.
 */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_EVENTS_H
#define HUGEPAGECTL_PROFILE_SAMPLING_EVENTS_H

#include "hugepagectl/profile/sampling/rings.h"
#include "hugepagectl/profile/sampling/sampler.h"

struct descriptors {
	int *items;
	size_t count;
};

struct events {
	struct recording *recording;
	double frequency;
	bool waits_for_exec, counts_switches;
	struct rings rings;
	struct descriptors clocks, misses;
	uint64_t nr_samples, nr_switches, nr_lost; /* records so far */
};

/* 0 or a negative errno. Call events_close() in either case. */
int events_open(struct events *events);
void events_close(struct events *events);

/* As rings_drain(). */
void events_drain(struct events *events, bool takes_all);
/* Since they were opened. The second is NAN without such a counter. */
double events_cpu_seconds(const struct events *events);
double events_misses(const struct events *events);

#endif
