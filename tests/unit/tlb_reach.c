/* What the probe says on machines that the tests do not run on. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "hugepagectl/host/tlb_reach.h"

#define judge(...) tlb_reach_judge((double[TLB_REACH_ROUNDS]){ __VA_ARGS__ }, 0)

#define KIB 1024
#define HUGE_BYTES (2048 * KIB)
#define SIDE_BYTES (TLB_REACH_ROUNDS * HUGE_BYTES)
#define MAX_ENTRIES 96
#define HIT_CYCLES 5
#define MISS_CYCLES 12
#define TURN_CYCLES 1e7

/* A model of a CPU's first TLB, and of other programs that want the CPU. */
struct machine {
	size_t nr_entries;
	size_t entry_bytes;	   /* what one entry covers in the guest's huge pages */
	unsigned int busy_percent; /* of the bursts wait for another program's turn */
};

static struct machine machine;
static _Alignas(4 * KIB) char memory[2 * SIDE_BYTES + HUGE_BYTES];
static char *small, *huge;

/* @tlb has its newest entry first. */
static int cycles_of_load(uintptr_t *tlb, const char *address)
{
	uintptr_t entry = (uintptr_t)address / (address >= huge ? machine.entry_bytes : 4 * KIB);
	size_t at = 0;
	int cycles;

	while (at < machine.nr_entries - 1 && tlb[at] != entry)
		at++;
	cycles = tlb[at] == entry ? HIT_CYCLES : MISS_CYCLES;
	memmove(tlb + 1, tlb, at * sizeof(*tlb));
	tlb[0] = entry;
	return cycles;
}

static double cycles_of_lap(uintptr_t *tlb, void *first)
{
	double cycles = 0;
	void *link = first;

	do {
		cycles += cycles_of_load(tlb, link);
		link = *(void **)link;
	} while (link != first);
	return cycles;
}

static double model_timer(void *first)
{
	uintptr_t tlb[MAX_ENTRIES] = { 0 };

	cycles_of_lap(tlb, first);
	return cycles_of_lap(tlb, first) +
	       (random() % 100 < machine.busy_percent ? TURN_CYCLES : 0);
}

static enum tlb_reach_kind kind_on(size_t nr_entries, size_t entry_bytes, unsigned int busy_percent)
{
	machine = (struct machine){ nr_entries, entry_bytes, busy_percent };
	small = memory + -(uintptr_t)memory % HUGE_BYTES;
	huge = small + SIDE_BYTES;
	srandom(1);
	return tlb_reach_measure(small, huge, model_timer, NULL).kind;
}

static void only_entries_of_2_mib_are_full_reach(void **state)
{
	static const size_t sizes[] = { 48, 64, 72, MAX_ENTRIES };

	(void)state;
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		assert_int_equal(kind_on(sizes[i], HUGE_BYTES, 0), TLB_REACH_FULL);
		assert_int_equal(kind_on(sizes[i], 4 * KIB, 0), TLB_REACH_NONE);
		assert_int_equal(kind_on(sizes[i], 16 * KIB, 0), TLB_REACH_NONE);
	}
}

static void a_loaded_host_gets_the_same_answer(void **state)
{
	(void)state;
	assert_int_equal(kind_on(64, HUGE_BYTES, 30), TLB_REACH_FULL);
	assert_int_equal(kind_on(64, 4 * KIB, 30), TLB_REACH_NONE);
}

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

static void loads_and_jumps_that_disagree_tell_nothing(void **state)
{
	double fast[] = { 0.4, 0.4, 0.4, 0.4, 0.4 }, equal[] = { 1, 1, 1, 1, 1 };

	(void)state;
	assert_int_equal(tlb_reach_judge(fast, 0.6).kind, TLB_REACH_FULL);
	assert_int_equal(tlb_reach_judge(fast, 1).kind, TLB_REACH_UNKNOWN);
	assert_int_equal(tlb_reach_judge(equal, 0.6).kind, TLB_REACH_UNKNOWN);
	assert_int_equal(tlb_reach_judge(equal, 1).kind, TLB_REACH_NONE);
}

static double splitting_timer(void *first)
{
	if ((char *)first >= huge)
		machine.entry_bytes = 4 * KIB;
	return model_timer(first);
}

static void a_hypervisor_that_splits_executed_pages_has_no_reach(void **state)
{
	(void)state;
	assert_int_equal(kind_on(64, HUGE_BYTES, 0), TLB_REACH_FULL);
	assert_int_equal(tlb_reach_measure(small, huge, model_timer, splitting_timer).kind,
			 TLB_REACH_NONE);
	assert_int_equal(mprotect(small, 2 * SIDE_BYTES, PROT_READ | PROT_WRITE), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_entries_of_2_mib_are_full_reach),
		cmocka_unit_test(a_loaded_host_gets_the_same_answer),
		cmocka_unit_test(faster_loads_mean_full_reach),
		cmocka_unit_test(equal_times_point_to_the_hypervisor),
		cmocka_unit_test(one_disturbed_round_changes_nothing),
		cmocka_unit_test(rounds_that_disagree_or_make_no_sense_tell_nothing),
		cmocka_unit_test(loads_and_jumps_that_disagree_tell_nothing),
		cmocka_unit_test(a_hypervisor_that_splits_executed_pages_has_no_reach),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
