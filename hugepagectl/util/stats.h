/* Statistics for run times, which are skewed and have outliers: ranks only, no assumed shape. */
#ifndef HUGEPAGECTL_UTIL_STATS_H
#define HUGEPAGECTL_UTIL_STATS_H

#include <stddef.h>

/* With fewer values, even the lowest and the highest enclose the median less than 95% surely. */
#define HP_STATS_MIN_VALUES 6

/* Huge pages often gain about 3%, so an interval that reaches further than this decides nothing. */
#define HP_STATS_MAX_BOUND 0.02

/* A median, and an interval that holds the true one with a probability of at least 95%. */
struct hp_estimate {
	double median, low, high;
};

enum hp_verdict {
	HP_INCONCLUSIVE,  /* the interval holds 1, and reaches further than HP_STATS_MAX_BOUND */
	HP_NO_DIFFERENCE, /* it holds 1, and is narrow */
	HP_FASTER,
	HP_SLOWER
};

/* Sorts @values, of which there is at least one. */
double hp_stats_median(double *values, size_t nr_values);

/*
 * The largest k for which the k-th lowest and the k-th highest of @nr_values enclose the true
 * median with 95% confidence (the sign test's interval). 0 when there is none.
 */
size_t hp_stats_interval_rank(size_t nr_values);

/* Sorts @values. With too few of them the interval is infinite. */
struct hp_estimate hp_stats_estimate(double *values, size_t nr_values);

/* Judges a ratio of times, new over old: a difference counts when the interval excludes 1. */
enum hp_verdict hp_stats_verdict(struct hp_estimate ratio);
const char *hp_verdict_name(enum hp_verdict verdict);

/* The largest difference that the interval of @ratio allows: 0.01 for 0.99 to 1.005. */
double hp_stats_bound(struct hp_estimate ratio);

/*
 * About how many values would make an inconclusive, finite interval of @nr_values so narrow that it
 * is conclusive wherever it lies.
 */
size_t hp_stats_nr_needed(struct hp_estimate ratio, size_t nr_values);

#endif
