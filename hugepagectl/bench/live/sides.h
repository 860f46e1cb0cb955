/* Switches all processes of a job between its files and huge pages, and puts them back at the end.
 */
#ifndef HUGEPAGECTL_BENCH_LIVE_SIDES_H
#define HUGEPAGECTL_BENCH_LIVE_SIDES_H

#include "hugepagectl/bench/live/member.h"

/* The code of the whole job on one side, from smaps. Shared code counts in each process. */
struct side_usage {
	size_t code_bytes, huge_bytes;
	size_t nr_segments; /* as in struct switching, when this was read without a failure */
};

struct sides {
	pid_t root;
	bool is_ours; /* the root is our own process that has started the job, and no part of it */
	struct switching switching;
	struct member *members; /* the root's descendants, and those that once were */
	size_t nr_members;
	unsigned int refusals; /* a bit for each that the user has been told of */
	struct side_usage usage[2];
};

/* Sets is_astray in the members that are not on @side afterwards. All signals are blocked. */
void sides_switch(struct sides *sides, enum side side);

/* Puts back what the job had. False, after a message, when some of it is not back. */
bool sides_restore(struct sides *sides);

#endif
