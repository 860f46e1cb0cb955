/* Switches the code of one process of the job to a side. */
#ifndef HUGEPAGECTL_BENCH_LIVE_MEMBER_H
#define HUGEPAGECTL_BENCH_LIVE_MEMBER_H

#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/bench/live/copies.h"

enum side {
	SIDE_PLAIN, /* the file, as without libhp; the page cache may have huge pages of it */
	SIDE_HUGE,  /* our copy */
	SIDE_FOUND, /* what the process had, if that is not the plain side */
	SIDE_UNKNOWN
};

/* A huge page of code that we switch. It is empty once the program has changed it. */
struct piece {
	uint64_t segment; /* identifies the file and its address */
	enum side side;
	/* The way to SIDE_FOUND. Its descriptor is -1 if our copy has to stand in for an image. */
	struct swap back;
};

struct member {
	pid_t pid;
	struct piece *pieces;
	size_t nr_pieces;
	struct waits waits;
	struct cpu_gadgets gadgets;
	bool has_switched;
	bool is_left_out; /* it has never let us switch it */
	bool is_astray;	  /* not on the present side */
	int nr_failures;  /* of switches, in a row */
	/* See load.h */
	double cpu_seconds, load_sum;
	int nr_turns;
};

/* What all members share. */
struct switching {
	enum side side;
	struct hp_settings settings;
	double max_pause; /* in seconds */
	struct copies copies;
	struct map seen;  /* the segments of files that are counted in the next */
	size_t run_bytes; /* that `run` would take for its copies */
	bool run_has_thp;
	bool has_unselected; /* large code that the user's options leave out */
	size_t nr_segments;  /* that members have got pieces of */
	hp_reasons reasons;  /* why some pages are not switched */
	bool is_incomplete;  /* a piece is not on that side */
};

bool member_is_on(const struct member *member, enum side side);

/* New code gets its pieces on the way to SIDE_HUGE. All signals are blocked. */
enum refusal member_switch(struct member *member, struct switching *switching);

#endif
