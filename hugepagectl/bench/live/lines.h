/* Passes the output of a job on to the user, and counts its lines. */
#ifndef HUGEPAGECTL_BENCH_LIVE_LINES_H
#define HUGEPAGECTL_BENCH_LIVE_LINES_H

#include <pthread.h>
#include <stdbool.h>

/* How far the job had come at a moment. */
struct reading {
	double count, time;
};

struct lines {
	bool spares_stdout;	/* which is for JSON; all goes to stderr */
	int ours[2], theirs[2]; /* the two ends of the job's stdout, and of its stderr */
	pthread_t thread;
	pthread_mutex_t lock;
	struct reading last_line;
};

/* Returns 0, or EXIT_ERROR after a message. */
int lines_open(struct lines *lines);
/* Closes the job's ends here, and starts to read. Returns as above. */
int lines_start(struct lines *lines);
struct reading lines_last(struct lines *lines);
/* Passes on the rest, after the job has ended. */
void lines_finish(struct lines *lines);

#endif
