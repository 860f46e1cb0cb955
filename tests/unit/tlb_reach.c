/* What the probe says on machines that the tests do not run on. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "hugepagectl/bench/common/tlb_reach.h"

#define judge(...) tlb_reach_judge((double[TLB_REACH_ROUNDS]){ __VA_ARGS__ })

static void faster_loads_mean_full_reach(void **state)
{
	(void)state;
	assert_int_equal(judge(0.38, 0.5, 0.41, 0.44, 0.4).kind, TLB_REACH_FULL);
	assert_non_null(strstr(judge(0.38, 0.5, 0.41, 0.44, 0.4).text, "0.41; "));
}

static void equal_times_point_to_the_hypervisor(void **state)
{
	(void)state;
	assert_int_equal(judge(1, 0.99, 1.02, 0.97, 1).kind, TLB_REACH_NONE);
	assert_non_null(strstr(judge(1, 1, 1, 1, 1).text, "hypervisor probably uses small pages"));
}

static void one_disturbed_round_changes_nothing(void **state)
{
	(void)state;
	assert_int_equal(judge(0.4, 0.4, 3, 0.4, 0.4).kind, TLB_REACH_FULL);
	assert_int_equal(judge(1, 1, 0.2, 1, 1).kind, TLB_REACH_NONE);
}

static void rounds_that_disagree_or_make_no_sense_tell_nothing(void **state)
{
	(void)state;
	assert_int_equal(judge(0.4, 1, 0.4, 1, 0.4).kind, TLB_REACH_UNKNOWN);
	assert_int_equal(judge(0.85, 0.85, 0.85, 0.85, 0.85).kind, TLB_REACH_UNKNOWN);
	assert_int_equal(judge(2, 2, 2, 2, 2).kind, TLB_REACH_UNKNOWN);
	assert_int_equal(judge(0, 0, 0, 0, 0).kind, TLB_REACH_UNKNOWN);
	assert_non_null(strstr(judge(0.4, 1, 0.4, 1, 0.4).text, "could not tell"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(faster_loads_mean_full_reach),
		cmocka_unit_test(equal_times_point_to_the_hypervisor),
		cmocka_unit_test(one_disturbed_round_changes_nothing),
		cmocka_unit_test(rounds_that_disagree_or_make_no_sense_tell_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
