/*
 * Counts the progress in a job's output: its lines, and the counter of each progress bar. A bar is
 * drawn by the clock, so the number of times that it is drawn says nothing. One of these counts is
 * the job's progress at a time: a bar that moves, or else whatever has moved lately.
 */
#ifndef HUGEPAGECTL_BENCH_PROGRESS_TALLY_H
#define HUGEPAGECTL_BENCH_PROGRESS_TALLY_H

#include <regex.h>
#include <stdbool.h>

#define TALLY_NR_UNITS 8

/* How far the job had come at a moment. Only readings of one unit can be compared. */
struct reading {
	double count, time;
	bool is_of_bar;
	double total; /* tells one bar from another; 0 if it shows none */
};

static inline bool reading_fits(struct reading one, struct reading other)
{
	return one.is_of_bar == other.is_of_bar && one.total == other.total;
}

/* The start of the line that one stream is in. */
struct tally_line {
	char text[2048];
	size_t len;
	bool is_redrawn;
};

struct tally {
	regex_t tqdm, fraction;
	struct unit {
		struct reading last;
		double shown; /* the bar's own count, which starts again in each epoch */
		int nr_steps; /* since the chosen unit's last one */
	} units[TALLY_NR_UNITS], *chosen; /* the first counts lines */
};

void tally_init(struct tally *tally);
/* Takes the next @len @bytes of a stream, which have come at the time @now. */
void tally_add(struct tally *tally, struct tally_line *line, const char *bytes, size_t len,
	       double now);

#endif
