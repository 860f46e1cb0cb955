/*
 * The calls of the mmap family, for the pool and for copy (libhp/undo/restore.h). Outside their
 * ranges, these add no lock and no system call.
 */
#ifndef HP_PRELOAD_MEMORY_H
#define HP_PRELOAD_MEMORY_H

#include "preload/next.h"

/* Whether the system call @number is one of them. */
bool hp_memory_handles(long number);
/* Puts back what is in the call's way, and passes it on. */
long hp_memory_call(struct hp_call *call);

#endif
