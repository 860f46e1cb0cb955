/* What counts as progress in a job's output. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "hugepagectl/bench/progress/tally.h"

static struct tally tally;
static struct tally_line line;
static double now;

static int begin(void **state)
{
	(void)state;
	tally_init(&tally);
	line = (struct tally_line){ 0 };
	now = 100;
	return 0;
}

static int end(void **state)
{
	(void)state;
	regfree(&tally.tqdm);
	regfree(&tally.fraction);
	return 0;
}

/* Prints @text a tenth of a second later, and returns the job's progress. */
static long print(const char *text)
{
	now += 0.1;
	tally_add(&tally, &line, text, strlen(text), now);
	return (long)tally.chosen->last.count;
}

static long draw(int count, int total)
{
	char text[80];

	snprintf(text, sizeof(text), "\r 9%%|#   | %d/%d [00:01<00:09, 9.50it/s]", count, total);
	return print(text);
}

static void lines_count_once_with_any_ending(void **state)
{
	(void)state;
	assert_int_equal(print("one\ntwo\r\n\n  \nthr"), 2);
	assert_int_equal(print("ee\nfour\r"), 4);
	assert_int_equal(print("\n2027/01/02 epoch 1/10 [12:00:01] loss/s 3\n"), 5);
}

static void a_bar_counts_by_its_number_and_not_by_its_drawings(void **state)
{
	(void)state;
	draw(0, 100);
	draw(7, 100);
	assert_int_equal(draw(20, 100), 20);
	assert_int_equal(draw(20, 100), 20);
	assert_true(tally.chosen->last.is_of_bar);
}

static void a_bar_goes_on_in_the_next_epoch(void **state)
{
	(void)state;
	for (int epoch = 0; epoch < 2; epoch++)
		for (int count = 0; count < 100; count += 30)
			draw(count, 100);
	assert_int_equal(draw(0, 100), 200);
}

static void a_rank_that_is_behind_adds_nothing(void **state)
{
	static const int counts[] = { 0, 0, 40, 38, 80, 77, 100, 0, 100, 0, 10 };

	(void)state;
	for (size_t i = 0; i < sizeof(counts) / sizeof(*counts); i++)
		draw(counts[i], 100);
	assert_int_equal(draw(9, 100), 110);
}

static void a_bar_is_found_in_other_forms(void **state)
{
	static const char *const forms[][3] = {
		{ "\r0it [00:00, ?it/s]", "\r9it [00:01, 9it/s]", "\r30it [00:02, 1.1s/it]" },
		{ "[0]: 0/99 [00:00<?, ?it/s]\n", "[0]: 9/99 [00:01<00:09, 9it/s]\n",
		  "[0]: 30/99 [1:00:01<00:09, 9it/s]\n" },
		{ "\r1.00k/9.00M [00:00<?, ?B/s]", "\r1.01k/9.00M [00:01<01:00, 9B/s]",
		  "\r1.03k/9.00M [00:01<01:00, 9B/s]" },
		{ "epoch 1/5 step 0/80\r", "epoch 1/5 step 9/80\r", "epoch 1/5 step 30/80\r" },
	};

	for (size_t i = 0; i < sizeof(forms) / sizeof(*forms); i++) {
		print(forms[i][0]);
		print(forms[i][1]);
		assert_int_equal(print(forms[i][2]), 30);
		end(state);
		begin(state);
	}
}

static void a_bar_that_moves_wins_over_lines_and_an_outer_bar(void **state)
{
	(void)state;
	draw(0, 5);
	for (int count = 0; count <= 50; count += 10) {
		print("\na line by the clock\n");
		draw(count, 100);
	}
	assert_int_equal(draw(1, 5), 50);
}

static void lines_take_over_from_a_bar_that_has_ended(void **state)
{
	(void)state;
	for (int count = 0; count <= 8; count++)
		draw(count, 8);
	for (int i = 0; i < 40; i++)
		print("\nstep");
	assert_false(tally.chosen->last.is_of_bar);
}

static void many_bars_and_long_lines_do_no_harm(void **state)
{
	static char text[100000];

	(void)state;
	for (int total = 1; total < 50; total++)
		draw(0, total);
	memset(text, '7', sizeof(text) - 1);
	print("\n");
	print(text);
	assert_int_equal(print("\n"), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(lines_count_once_with_any_ending),
		TEST(a_bar_counts_by_its_number_and_not_by_its_drawings),
		TEST(a_bar_goes_on_in_the_next_epoch),
		TEST(a_rank_that_is_behind_adds_nothing),
		TEST(a_bar_is_found_in_other_forms),
		TEST(a_bar_that_moves_wins_over_lines_and_an_outer_bar),
		TEST(lines_take_over_from_a_bar_that_has_ended),
		TEST(many_bars_and_long_lines_do_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
