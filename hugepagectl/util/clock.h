#ifndef HUGEPAGECTL_UTIL_CLOCK_H
#define HUGEPAGECTL_UTIL_CLOCK_H

#include <time.h>

/* Seconds on a clock that never jumps. */
static inline double hp_now_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#endif
