/* Hardware counters of a process and of all that it starts. */
#ifndef HUGEPAGECTL_PROC_COUNTER_H
#define HUGEPAGECTL_PROC_COUNTER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What to count, as perf_event_open(2) names it. */
struct hp_event {
	uint32_t type;
	uint64_t config;
};

extern const struct hp_event hp_itlb_misses;

/*
 * Counts @event in thread @tid and what it starts, from now or from each one's next exec. With a
 * @tid of 0 that is ourselves. A descriptor, or -1.
 */
int hp_counter_open(const struct hp_event *event, pid_t tid, bool waits_for_exec);
/* The count so far; NAN while nothing has run. */
double hp_counter_read(int counter);
/* Returns the count; NAN for -1. */
double hp_counter_close(int counter);

#endif
