/* Switches the code of one process of the job to a side. */
#ifndef HUGEPAGECTL_BENCH_LIVE_MEMBER_H
#define HUGEPAGECTL_BENCH_LIVE_MEMBER_H

#include "hugepagectl/bench/live/pieces.h"

struct member {
	pid_t pid;
	struct pieces pieces;
	struct waits waits;
	bool has_switched;
	bool is_left_out; /* it has refused its first switch */
};

/* What all members share. */
struct switching {
	enum side side;
	struct hp_settings settings;
	double max_pause; /* in seconds */
	struct copies copies;
	size_t nr_segments; /* that members have got pieces of */
	hp_reasons reasons; /* why some pages are not switched */
	bool is_incomplete; /* a piece is not on that side */
};

/* New code gets its pieces on the way to SIDE_HUGE. The calling thread is as for chunks_run(). */
enum refusal member_switch(struct member *member, struct switching *switching);

#endif
