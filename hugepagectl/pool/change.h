/* hugepagectl pool reserve and release: each has its steps performed, or prints them. */
#ifndef HUGEPAGECTL_POOL_CHANGE_H
#define HUGEPAGECTL_POOL_CHANGE_H

#include "hugepagectl/host/record.h"
#include "hugepagectl/pool/request.h"

/* Both return the exit code. Except in a dry run, the caller holds the record's lock. */
int pool_reserve(const struct pool_request *asked, const struct hp_host *host,
		 struct hp_record *record);
int pool_release(const struct pool_request *request, const struct hp_host *host,
		 struct hp_record *record);

#endif
