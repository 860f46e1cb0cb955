/* The choice of hot pages, on segments that no fixture has. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "libhp/profile/hot.h"

#define BLOCKS_A_PAGE (HP_HUGE_SIZE / HP_BLOCK_SIZE)

static struct hp_profile profile = { .threshold = 10 };
static const struct hp_settings settings = { .profile = &profile };

static struct hp_segment code_at(uintptr_t bias, uint64_t offset, size_t nr_pages)
{
	const Elf64_Phdr phdr = { PT_LOAD, PF_R | PF_X, offset, .p_filesz = nr_pages * HP_HUGE_SIZE,
				  .p_memsz = nr_pages * HP_HUGE_SIZE };
	struct hp_object object = { &phdr, 1, bias, 4096, .is_main = true };
	struct hp_segment segment;

	hp_segment_describe(&object, 0, false, &segment);
	return segment;
}

static void a_block_across_a_border_counts_for_both_pages(void **state)
{
	const struct hp_block block = { 2 * BLOCKS_A_PAGE - 1, 400 };
	const struct hp_profile_file file = { .blocks = &block, .nr_blocks = 1 };
	struct hp_segment segment = code_at(HP_BLOCK_SIZE / 4, 0, 4);

	(void)state;
	assert_int_equal(hp_page_samples(&file, &segment, HP_HUGE_SIZE), 300);
	assert_int_equal(hp_page_samples(&file, &segment, 2 * HP_HUGE_SIZE), 100);
}

static void blocks_go_by_the_offset_in_the_file_and_not_by_the_address(void **state)
{
	const struct hp_block block = { 5 * BLOCKS_A_PAGE, 10 };
	struct hp_profile_file file = { .blocks = &block, .nr_blocks = 1 };
	struct hp_segment segment = code_at(100 * HP_HUGE_SIZE, 3 * HP_HUGE_SIZE, 4);

	(void)state;
	assert_int_equal(hp_segment_narrow(&settings, &(struct hp_contents){ 0 },
					   (struct hp_listed){ &file, false }, &segment),
			 0);
	assert_int_equal(hp_extents_nr_pages(&segment.pages), 1);
	assert_int_equal(segment.pages.spans[0].start, 102 * HP_HUGE_SIZE);
}

/* 20 pairs of hot pages, with one cold page inside each pair and seven between the pairs. */
static void too_many_runs_are_joined_over_their_shortest_gaps_but_not_over_a_hole(void **state)
{
	struct hp_block blocks[40];
	struct hp_profile_file file = { .blocks = blocks, .nr_blocks = HP_ARRAY_SIZE(blocks) };
	struct hp_segment segment = code_at(0, 0, 200);

	(void)state;
	for (size_t i = 0; i < HP_ARRAY_SIZE(blocks); i++)
		blocks[i] = (struct hp_block){ (i / 2 * 10 + i % 2 * 2) * BLOCKS_A_PAGE, 10 };
	hp_extents_cut(&segment.pages, (struct hp_span){ HP_HUGE_SIZE, 2 * HP_HUGE_SIZE });
	hp_segment_narrow(&settings, &(struct hp_contents){ .code = segment.bytes },
			  (struct hp_listed){ &file, false }, &segment);
	assert_int_equal(segment.pages.count, 21);
	assert_int_equal(hp_extents_nr_pages(&segment.pages), 20 * 3 - 1);
}

static void names_match_across_versions_only(void **state)
{
	(void)state;
	assert_true(hp_profile_names_match("libz.so.1.2", "libz.so.2"));
	assert_true(hp_profile_names_match("libz.so", "libz.so.2"));
	assert_false(hp_profile_names_match("libz.so", "libz.sos"));
	assert_false(hp_profile_names_match("python3.11", "python3.12"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_block_across_a_border_counts_for_both_pages),
		cmocka_unit_test(blocks_go_by_the_offset_in_the_file_and_not_by_the_address),
		cmocka_unit_test(
			too_many_runs_are_joined_over_their_shortest_gaps_but_not_over_a_hole),
		cmocka_unit_test(names_match_across_versions_only),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
