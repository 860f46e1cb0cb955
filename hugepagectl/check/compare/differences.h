/* The settings in which hosts differ, with the hosts grouped by value. */
#ifndef HUGEPAGECTL_CHECK_COMPARE_DIFFERENCES_H
#define HUGEPAGECTL_CHECK_COMPARE_DIFFERENCES_H

#include <jansson.h>
#include <stdbool.h>

/*
 * The result of `compare --json`, for the @dumps of hp_gather(). Each host has a name unlike any
 * other's. The differences are sorted by key, and each has its largest group first.
 */
json_t *hp_compare(const json_t *dumps, bool is_complete);

#endif
