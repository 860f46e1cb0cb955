/*
 * How much memory the shm backend may take.
 *
 * The kernel can drop a page of a library when memory is short, but not a page of a copy. And a job
 * may grow long after its code has moved. So all our copies together may take only a sixteenth of
 * the memory that is available, on the host and under each limit of the cgroup. Unless the user has
 * asked for shm by name, they also take at most 1/64 of each limit.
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
 * The bytes that are left under that rule; negative when more is in use. The kernel counts other
 * programs' shared memory too, so @ours is an upper bound for our copies. False when a counter
 * cannot be read. Needs the lock.
 */
bool hp_memory_spare(long ours, bool has_large_share, long *bytes);

#endif
