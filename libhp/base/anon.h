/* Memory without malloc(). Most is filled on a 2 MiB boundary, and then moved into place. */
#ifndef HP_BASE_ANON_H
#define HP_BASE_ANON_H

#include "libhp/base/span.h"

/* As mmap(), but on a 2 MiB boundary. An address or a negative errno. */
long hp_map_aligned(size_t len, int prot, int flags, int fd, uint64_t offset);

/* @len writable bytes on a 2 MiB boundary, advised to be huge. An address or a negative errno. */
long hp_anon_map(size_t len);

/* Atomically replaces @to with the pages at @from. 0 or a negative errno. */
long hp_anon_move(uintptr_t from, struct hp_span to);

/*
 * A copy of @string that lives as long as the process, without malloc(); equal strings share one.
 * NULL when there is no memory. Not thread-safe.
 */
const char *hp_string_keep(const char *string);

#endif
