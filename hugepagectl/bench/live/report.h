/* What `bench --live` has found, as text or JSON. */
#ifndef HUGEPAGECTL_BENCH_LIVE_REPORT_H
#define HUGEPAGECTL_BENCH_LIVE_REPORT_H

#include "hugepagectl/bench/live/sides.h"
#include "hugepagectl/bench/progress/tally.h"
#include "hugepagectl/host/tlb_reach.h"

struct turn {
	double per_second; /* of progress; 0 if the turn does not count */
	struct reading start;
	double own_load, children_load; /* see load.h */
};

struct findings {
	struct pair {
		struct turn turns[2]; /* by enum side */
	} * pairs;
	size_t nr_pairs;
	double seconds;		/* that they took, with the switches */
	double busiest_seconds; /* the CPU time of the busiest thread in that time */
	long spare_bytes;	/* that `run` could take for copies */
	bool has_counter;
	struct tlb_reach reach;
};

void live_tell_of_reasons(const struct sides *sides);
/* Both return the exit code. */
int live_tell_of_no_code(const struct sides *sides);
int live_report(const struct findings *findings, const struct sides *sides, bool as_json);

#endif
