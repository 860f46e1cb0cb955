/* The words that `bench` makes of its result, which is the object that --json prints. */
#ifndef HUGEPAGECTL_COMMANDS_BENCH_REPORT_H
#define HUGEPAGECTL_COMMANDS_BENCH_REPORT_H

#include <jansson.h>
#include <stdbool.h>

/* The table and the verdict, on stdout. */
void bench_print(const json_t *result);

/*
 * Says on stderr why the two sides do not compare small pages with huge ones, and what to do
 * about it. Whether there was anything to say.
 */
bool bench_warn(const json_t *baseline, const json_t *huge);

#endif
