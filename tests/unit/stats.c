#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "hugepagectl/util/stats.h"

static void median_is_the_middle_value_or_between_the_middle_two(void **state)
{
	(void)state;
	assert_true(hp_stats_median((double[]){ 7 }, 1) == 7);
	assert_true(hp_stats_median((double[]){ 9, 1, 2 }, 3) == 2);
	assert_true(hp_stats_median((double[]){ 4, 1, 100, 2 }, 4) == 3);
}

/* The expected ranks come from exact integer sums of binomial coefficients. */
static void ranks_are_those_of_the_sign_test(void **state)
{
	static const size_t table[][2] = {
		{ 0, 0 },  { 5, 0 },  { 6, 1 },	  { 8, 1 },    { 9, 2 },      { 12, 3 },
		{ 17, 5 }, { 20, 6 }, { 50, 18 }, { 100, 40 }, { 1000, 469 }, { 10000, 4902 }
	};

	(void)state;
	for (size_t i = 0; i < sizeof(table) / sizeof(table[0]); i++)
		assert_int_equal(hp_stats_interval_rank(table[i][0]), table[i][1]);
}

static void too_few_values_decide_nothing(void **state)
{
	double values[HP_STATS_MIN_VALUES] = { .5, .5, .5, .5, .5, .5 };

	(void)state;
	assert_int_equal(hp_stats_verdict(hp_stats_estimate(values, HP_STATS_MIN_VALUES - 1)),
			 HP_INCONCLUSIVE);
	assert_int_equal(hp_stats_verdict(hp_stats_estimate(values, HP_STATS_MIN_VALUES)),
			 HP_FASTER);
}

static void an_outlier_at_each_end_moves_nothing(void **state)
{
	double values[] = { 1e9, 2, 3, 4, 5, 6, 7, 8, 1e-9 };
	struct hp_estimate estimate = hp_stats_estimate(values, 9);

	(void)state;
	assert_true(estimate.low == 2 && estimate.median == 5 && estimate.high == 8);
}

static void an_interval_that_touches_one_is_neither_faster_nor_slower(void **state)
{
	(void)state;
	assert_int_equal(hp_stats_verdict((struct hp_estimate){ .9, .8, 1 }), HP_INCONCLUSIVE);
	assert_int_equal(hp_stats_verdict((struct hp_estimate){ 1.1, 1, 1.2 }), HP_INCONCLUSIVE);
	assert_int_equal(hp_stats_verdict((struct hp_estimate){ .9, .8, .99 }), HP_FASTER);
	assert_int_equal(hp_stats_verdict((struct hp_estimate){ 1.1, 1.01, 1.2 }), HP_SLOWER);
}

static enum hp_verdict verdict_of(double low, double high)
{
	return hp_stats_verdict((struct hp_estimate){ (low + high) / 2, low, high });
}

static void only_a_narrow_interval_shows_that_there_is_no_difference(void **state)
{
	(void)state;
	assert_int_equal(verdict_of(.985, 1.015), HP_NO_DIFFERENCE);
	assert_int_equal(verdict_of(.97, 1.001), HP_INCONCLUSIVE);
	assert_int_equal(verdict_of(.999, 1.03), HP_INCONCLUSIVE);
	assert_int_equal(verdict_of(-INFINITY, INFINITY), HP_INCONCLUSIVE);
	assert_int_equal(verdict_of(.99, .999), HP_FASTER);
	assert_int_equal(verdict_of(1.001, 2), HP_SLOWER);
}

static void the_bound_is_the_end_that_is_further_from_one(void **state)
{
	(void)state;
	assert_true(hp_stats_bound((struct hp_estimate){ 1, .75, 1.125 }) == .25);
	assert_true(hp_stats_bound((struct hp_estimate){ 1, .75, 1.5 }) == .5);
}

static void half_the_width_takes_four_times_the_values(void **state)
{
	(void)state;
	assert_in_range(hp_stats_nr_needed((struct hp_estimate){ 1, .99, 1.03 }, 20), 80, 81);
	assert_in_range(hp_stats_nr_needed((struct hp_estimate){ 1, .9, 1.1 }, 6), 600, 601);
}

/* For 20 values the exact coverage is 95.9%; the next narrower interval has 88.5%. */
static void the_interval_covers_the_median_of_a_skewed_distribution(void **state)
{
	unsigned short seed[3] = { 1, 2, 3 };
	int nr_covered = 0;

	(void)state;
	for (int trial = 0; trial < 10000; trial++) {
		struct hp_estimate estimate;
		double values[20];

		for (size_t i = 0; i < 20; i++)
			values[i] = -log(1 - erand48(seed));
		estimate = hp_stats_estimate(values, 20);
		nr_covered += estimate.low <= M_LN2 && M_LN2 <= estimate.high;
	}
	assert_in_range(nr_covered, 9500, 9700);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(median_is_the_middle_value_or_between_the_middle_two),
		cmocka_unit_test(ranks_are_those_of_the_sign_test),
		cmocka_unit_test(too_few_values_decide_nothing),
		cmocka_unit_test(an_outlier_at_each_end_moves_nothing),
		cmocka_unit_test(an_interval_that_touches_one_is_neither_faster_nor_slower),
		cmocka_unit_test(only_a_narrow_interval_shows_that_there_is_no_difference),
		cmocka_unit_test(the_bound_is_the_end_that_is_further_from_one),
		cmocka_unit_test(half_the_width_takes_four_times_the_values),
		cmocka_unit_test(the_interval_covers_the_median_of_a_skewed_distribution),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
