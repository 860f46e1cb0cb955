#include "hugepagectl/util/stats.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#define TAIL_PROBABILITY 0.025
#define ALMOST_ONE 0.999999 /* to round up */

static int compare_values(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double hp_stats_median(double *values, size_t nr_values)
{
	qsort(values, nr_values, sizeof(*values), compare_values);
	return (values[(nr_values - 1) / 2] + values[nr_values / 2]) / 2;
}

/* From the weight of @k values below the median to that of one fewer. */
static double weight_below(double weight, size_t k, size_t nr_values)
{
	return weight * (double)k / (double)(nr_values - k + 1);
}

/*
 * The number of values below the true median is binomial(n, 1/2). Its terms are kept relative to
 * the middle one, because 2^-n underflows from about a thousand values.
 */
size_t hp_stats_interval_rank(size_t nr_values)
{
	size_t rank = nr_values / 2;
	double weight = 1, tail = 1, total;

	for (size_t k = rank; k > 0; k--) {
		weight = weight_below(weight, k, nr_values);
		tail += weight;
	}
	total = 2 * tail - (nr_values % 2 ? 0 : 1);
	for (weight = 1; rank > 0; rank--) {
		tail -= weight;
		if (tail <= TAIL_PROBABILITY * total)
			break;
		weight = weight_below(weight, rank, nr_values);
	}
	return rank;
}

struct hp_estimate hp_stats_estimate(double *values, size_t nr_values)
{
	struct hp_estimate estimate = { hp_stats_median(values, nr_values), -INFINITY, INFINITY };
	size_t rank = hp_stats_interval_rank(nr_values);

	if (rank) {
		estimate.low = values[rank - 1];
		estimate.high = values[nr_values - rank];
	}
	return estimate;
}

enum hp_verdict hp_stats_verdict(struct hp_estimate ratio)
{
	if (ratio.high < 1)
		return HP_FASTER;
	if (ratio.low > 1)
		return HP_SLOWER;
	return hp_stats_bound(ratio) <= HP_STATS_MAX_BOUND ? HP_NO_DIFFERENCE : HP_INCONCLUSIVE;
}

const char *hp_verdict_name(enum hp_verdict verdict)
{
	static const char *const names[] = {
		[HP_INCONCLUSIVE] = "inconclusive",
		[HP_NO_DIFFERENCE] = "no difference",
		[HP_FASTER] = "faster",
		[HP_SLOWER] = "slower",
	};

	return names[verdict];
}

double hp_stats_bound(struct hp_estimate ratio)
{
	return MAX(ratio.high - 1, 1 - ratio.low);
}

/*
 * An interval that is HP_STATS_MAX_BOUND wide either excludes 1 or stays within that bound. The
 * width falls with the square root of the number of values.
 */
size_t hp_stats_nr_needed(struct hp_estimate ratio, size_t nr_values)
{
	double excess = (ratio.high - ratio.low) / HP_STATS_MAX_BOUND;

	return (size_t)MIN((double)nr_values * excess * excess + ALMOST_ONE, INT_MAX);
}
