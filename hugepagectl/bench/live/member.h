/* Switches the code of one process of the job to a side. */
#ifndef HUGEPAGECTL_BENCH_LIVE_MEMBER_H
#define HUGEPAGECTL_BENCH_LIVE_MEMBER_H

#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/bench/live/copies.h"

enum side {
	SIDE_SMALL, /* the file, with huge pages forbidden, since the page cache may have some */
	SIDE_HUGE,  /* our copy */
	SIDE_FOUND, /* what the process had */
	SIDE_UNKNOWN
};

/* A huge page of code that we switch. It is empty once the program has changed it. */
struct piece {
	uint64_t segment; /* identifies the file and its address */
	enum side side;
	/* The way to SIDE_FOUND. Its descriptor is -1 if our copy has to stand in for an image. */
	struct swap back;
	bool was_huge;
};

struct member {
	pid_t pid;
	struct piece *pieces;
	size_t nr_pieces;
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

/* New code gets its pieces on the way to SIDE_HUGE. All signals are blocked. */
enum refusal member_switch(struct member *member, struct switching *switching);

#endif
