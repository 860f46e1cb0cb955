#include "hugepagectl/measure/stats.h"

#include <math.h>
#include <stdlib.h>

#define TAIL_PROBABILITY 0.025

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

/*
 * The number of values below the true median is binomial(n, 1/2). Its terms are kept as
 * logarithms, because 2^-n underflows from about a thousand values.
 */
size_t hp_stats_interval_rank(size_t nr_values)
{
	double log_term = -(double)nr_values * M_LN2;
	double tail = exp(log_term);
	size_t rank = 0;

	while (tail <= TAIL_PROBABILITY) {
		log_term += log((double)(nr_values - rank) / (double)(rank + 1));
		tail += exp(log_term);
		rank++;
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
	return ratio.low > 1 ? HP_SLOWER : HP_NO_DIFFERENCE;
}

const char *hp_verdict_name(enum hp_verdict verdict)
{
	static const char *const names[] = {
		[HP_NO_DIFFERENCE] = "no measurable difference",
		[HP_FASTER] = "faster",
		[HP_SLOWER] = "slower",
	};

	return names[verdict];
}
