/*
 * The buffers into which the kernel writes perf's records, one for each CPU. A sample means nothing
 * without the mmap before it, which may be in another CPU's buffer, so they are merged by time.
 */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_RINGS_H
#define HUGEPAGECTL_PROFILE_SAMPLING_RINGS_H

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>

struct rings {
	struct ring *items;
	size_t count;
};

/* Has the event @fd write to the buffer of @cpu. 0 or a negative errno. */
int rings_attach(struct rings *rings, int cpu, int fd);

/* Visits the new records in the order of time. That is the last word of each. */
void rings_drain(struct rings *rings, void (*visit)(const struct perf_event_header *record));
void rings_free(struct rings *rings);

#endif
