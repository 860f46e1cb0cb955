/* The user's command that prints how far the job has come. */
#ifndef HUGEPAGECTL_BENCH_LIVE_COUNTER_H
#define HUGEPAGECTL_BENCH_LIVE_COUNTER_H

#include "hugepagectl/bench/live/job.h"

/*
 * Runs @script with sh. Its output must hold exactly one word that is a number. False otherwise,
 * with a message unless the job has ended or the user has interrupted us.
 */
bool counter_read(const struct job *job, const char *script, struct reading *reading);

#endif
