/* The measurement itself. A pair is one turn on each side, in a random order. */
#ifndef HUGEPAGECTL_BENCH_LIVE_TURNS_H
#define HUGEPAGECTL_BENCH_LIVE_TURNS_H

#include "hugepagectl/bench/live/progress.h"
#include "hugepagectl/bench/live/sides.h"

struct turns {
	double *per_second[2]; /* the progress in each pair, by enum side */
	size_t nr_pairs;
	double seconds; /* that they took, with the switches */
};

/* Takes pairs for about @seconds, or until @progress stops. False if the job has large code, but
 * none can move. */
bool turns_take(struct turns *turns, struct sides *sides, struct progress *progress,
		double seconds);
void turns_free(struct turns *turns);

#endif
