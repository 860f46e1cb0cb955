#include "hugepagectl/bench/live/turns.h"

#include <stdlib.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

/* False when the measurement is over. A pair with a switch that has failed is left out. */
static bool take_pair(struct turns *turns, struct sides *sides, struct progress *progress)
{
	enum side side = drand48() < 0.5 ? SIDE_SMALL : SIDE_HUGE;
	double per_second[2];

	for (int i = 0; i < 2; i++, side = side == SIDE_HUGE ? SIDE_SMALL : SIDE_HUGE) {
		if (!sides_switch(sides, side))
			return job_wait(progress->job, progress->turn_seconds);
		if (!progress_measure(progress, &per_second[side]))
			return false;
	}
	for (int i = 0; i < 2; i++) {
		size_t count = turns->nr_pairs;

		*cli_append(turns->per_second[i], count) = per_second[i];
	}
	turns->nr_pairs++;
	return true;
}

bool turns_take(struct turns *turns, struct sides *sides, struct progress *progress, double seconds)
{
	double start;

	/* The first switch fills the copies, so no turn follows it. */
	sides_switch(sides, SIDE_HUGE);
	if (!sides->switching.copies.peak_bytes && (sides->refusals || sides->switching.reasons))
		return false;
	start = hp_now_seconds();
	srand48((long)(start * 1e6));
	while (turns->seconds < seconds && take_pair(turns, sides, progress))
		turns->seconds = hp_now_seconds() - start;
	return true;
}

void turns_free(struct turns *turns)
{
	free(turns->per_second[0]);
	free(turns->per_second[1]);
}
