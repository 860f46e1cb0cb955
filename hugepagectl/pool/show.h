/* hugepagectl pool show: the pools by size and node, the cgroup's limit and the mounts. */
#ifndef HUGEPAGECTL_POOL_SHOW_H
#define HUGEPAGECTL_POOL_SHOW_H

#include "hugepagectl/host/record.h"

void pool_show(const struct hp_host *host, const struct hp_record *record, bool as_json);

#endif
