/* Passes the output of a job on to the user, and counts the progress in it. */
#ifndef HUGEPAGECTL_BENCH_PROGRESS_OUTPUT_H
#define HUGEPAGECTL_BENCH_PROGRESS_OUTPUT_H

#include <pthread.h>

#include "hugepagectl/bench/progress/tally.h"

struct output {
	bool spares_stdout;	/* which is for JSON; all goes to stderr */
	int ours[2], theirs[2]; /* the two ends of the job's stdout, and of its stderr */
	_Atomic bool job_has_ended;
	pthread_t thread;
	pthread_mutex_t lock; /* for the tally */
	struct tally tally;
};

/* Returns 0, or EXIT_ERROR after a message. */
int output_open(struct output *output);
/* Closes the job's ends here, and starts to read. Returns as above. */
int output_start(struct output *output);
struct reading output_progress(struct output *output);
/* Passes on the rest after the job has ended, however slowly the user reads it. */
void output_finish(struct output *output);

#endif
