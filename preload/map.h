/* Mappings of files that the program makes by itself: a JIT's, and those of a loader of its own. */
#ifndef HP_PRELOAD_MAP_H
#define HP_PRELOAD_MAP_H

#include "preload/next.h"

/* Passes on any mmap(). */
long hp_map_call(struct hp_call *call);

#endif
