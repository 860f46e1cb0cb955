/* The user's command that prints how far the job has come. */
#ifndef HUGEPAGECTL_BENCH_PROGRESS_COUNTER_H
#define HUGEPAGECTL_BENCH_PROGRESS_COUNTER_H

#include "hugepagectl/bench/progress/tally.h"

/*
 * Runs @script with sh. Its output must hold exactly one word that is a number. Returns NULL, or
 * what the counter did instead, until the next call. Sets *@may_mend unless that is sure to repeat.
 */
const char *counter_read(const char *script, struct reading *reading, bool *may_mend);

#endif
