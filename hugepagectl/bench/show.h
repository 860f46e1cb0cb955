/* What `bench` prints about its pairs of runs. */
#ifndef HUGEPAGECTL_BENCH_SHOW_H
#define HUGEPAGECTL_BENCH_SHOW_H

#include "hugepagectl/bench/common/result.h"
#include "hugepagectl/bench/pairs.h"

void bench_show_text(const struct pairs *pairs, const struct result *result);
void bench_show_json(const struct pairs *pairs, const struct result *result);

/* Warns when the two sides do not compare small pages with huge ones. Whether it has warned. */
bool bench_warn_if_unfair(const struct hp_census *baseline, const struct hp_census *huge);

#endif
