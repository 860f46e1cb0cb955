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
 * So many processes may read the counters at one moment, and then all take memory before any looks
 * again. So each may take only this part of what is spare, or one page, between two looks.
 */
#define HP_MAX_RACERS 64

/*
 * The bytes that are left under that rule; negative when it is overspent. False when a counter
 * cannot be read. Needs the remap lock.
 */
bool hp_memory_spare(long *bytes);

#endif
