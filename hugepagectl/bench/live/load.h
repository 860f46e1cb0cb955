/* The CPU time that a job uses. */
#ifndef HUGEPAGECTL_BENCH_LIVE_LOAD_H
#define HUGEPAGECTL_BENCH_LIVE_LOAD_H

#include "hugepagectl/bench/live/sides.h"

/* In CPUs: seconds of CPU time per second. */
struct load {
	double own;	 /* of the members that have lived through the turn */
	double children; /* of the processes that have ended in it; the kernel rounds this to 10 ms
			  */
	double astray;	 /* the part of own that was not on the turn's side */
	double start;
};

/* These two enclose a turn. They also tell each member how busy it is. */
void load_begin(struct load *load, struct sides *sides);
void load_end(struct load *load, struct sides *sides);

/* The most CPU time that any one thread of the job has used since the first call with @firsts. */
double load_of_busiest_thread(const struct sides *sides, struct map *firsts);

#endif
