/* The settings in which hosts differ, with the hosts grouped by value. */
#ifndef HUGEPAGECTL_DUMP_DIFFERENCES_H
#define HUGEPAGECTL_DUMP_DIFFERENCES_H

#include <jansson.h>

/*
 * @hosts maps each host's name to the "settings" of its dump. Returns an array, sorted by key, of
 * { "key": "thp.enabled", "groups": [{ "value": "never", "hosts": [NAME...] }...] }, the largest
 * group first. A missing member counts as null. NULL without memory.
 */
json_t *hp_differences(json_t *hosts);

#endif
