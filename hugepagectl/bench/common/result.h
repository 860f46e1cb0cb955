/* The last lines of `bench` and of `bench --live`: the ratio, and what it means. */
#ifndef HUGEPAGECTL_BENCH_COMMON_RESULT_H
#define HUGEPAGECTL_BENCH_COMMON_RESULT_H

#include <jansson.h>

#include "hugepagectl/bench/common/tlb_reach.h"
#include "hugepagectl/util/stats.h"

struct result {
	struct hp_estimate ratio; /* the huge side's time over the other side's */
	size_t nr_pairs;
	struct tlb_reach reach;
};

/* About how many pairs an inconclusive result would need. */
size_t result_nr_needed(const struct result *result);

/* @needed says that in the command's own terms, such as "90 pairs (-n)". */
void result_print(const struct result *result, const char *needed);
json_t *result_describe(const struct result *result);

#endif
