/*
 * How much memory the shm backend may take.
 *
 * The kernel can drop a page of a library when memory is short, but not a page of a copy. And a job
 * may grow long after its code has moved. So all huge shared memory together may take only a
 * sixteenth of the memory that is available, on the host and under each limit of the cgroup. The
 * kernel's own counters give both amounts, so the rule holds across processes without any lock.
 */
#ifndef HP_MEMORY_SPARE_H
#define HP_MEMORY_SPARE_H

#include <stdbool.h>

/*
 * This many processes may read the counters at the same moment, and all take memory before any of
 * them reads again. So between two checks, each takes at most 1/64 of what is left, or one page.
 */
#define HP_MAX_PARALLEL_FILLS 64

/*
 * The bytes that are left under that rule; negative when more is in use. False when a counter
 * cannot be read. Needs the lock.
 */
bool hp_memory_spare(long *bytes);

#endif
