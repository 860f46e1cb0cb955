#include <errno.h>
#include <linux/perf_event.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "hugepagectl/bench/sample.h"

static struct hp_sample run_script(const char *script, struct hp_event event)
{
	char *argv[] = { (char *)"sh", (char *)"-c", (char *)script, NULL };
	struct child command = { .argv = argv, .envp = environ };
	struct hp_sample sample;

	assert_int_equal(hp_sample_take(command, &event, &sample), 0);
	return sample;
}

/* A software event takes the same path as iTLB misses, and exists in virtual machines too. */
static void events_of_descendants_are_counted(void **state)
{
	struct hp_event faults = { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS };
	struct hp_sample alone = run_script(":", faults);
	struct hp_sample family = run_script("for i in 1 2 3 4 5 6 7 8; do sh -c :; done", faults);

	(void)state;
	if (isnan(alone.events)) {
		print_message("perf_event_open is not allowed here\n");
		skip();
	}
	assert_true(alone.events > 0);
	assert_true(family.events > 5 * alone.events);
}

static void a_missing_counter_leaves_the_rest_of_the_sample(void **state)
{
	struct hp_sample sample =
		run_script("exit 3", (struct hp_event){ PERF_TYPE_SOFTWARE, 999 });

	(void)state;
	assert_true(isnan(sample.events));
	assert_true(sample.seconds > 0);
	assert_int_equal(WEXITSTATUS(sample.status), 3);
}

static void a_missing_program_is_an_error_not_a_status(void **state)
{
	char *argv[] = { (char *)"/nonexistent/program", NULL };
	struct child command = { .argv = argv, .envp = environ };
	struct hp_sample sample;

	(void)state;
	assert_int_equal(hp_sample_take(command, NULL, &sample), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_of_descendants_are_counted),
		cmocka_unit_test(a_missing_counter_leaves_the_rest_of_the_sample),
		cmocka_unit_test(a_missing_program_is_an_error_not_a_status),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
