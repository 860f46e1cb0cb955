/* The last lines of `bench` and of `bench --live`: the ratio, and what it means. */
#ifndef HUGEPAGECTL_BENCH_COMMON_RESULT_H
#define HUGEPAGECTL_BENCH_COMMON_RESULT_H

#include <jansson.h>
#include <stdbool.h>

#include "hugepagectl/host/tlb_reach.h"
#include "hugepagectl/util/stats.h"

/* The huge side over the other side. */
struct ratio {
	struct hp_estimate estimate;
	size_t nr_pairs;
};

struct result {
	struct ratio time, cpu; /* for the same work; only --live has pairs for the second */
	bool is_about_cpu;	/* the verdict */
	bool are_equal;		/* the sides, so that any difference is noise */
	struct tlb_reach reach;
};

enum hp_verdict result_verdict(const struct result *result);

/* About how many pairs an inconclusive result would need. */
size_t result_nr_needed(const struct result *result);

/* @needed says that in the command's own terms, such as "90 pairs (-n)". */
void result_print(const struct result *result, const char *needed);
json_t *ratio_describe(const struct ratio *ratio);
json_t *result_describe(const struct result *result);

#endif
