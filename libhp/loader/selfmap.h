/* Segments that a program maps by itself, as a loader of its own would. */
#ifndef HP_LOADER_SELFMAP_H
#define HP_LOADER_SELFMAP_H

#include "libhp/plan/segment.h"

/* @mapped is a new private mapping of @fd. Remaps what it holds of selected read-only segments. */
void hp_selfmap_remap(const struct hp_settings *settings, int fd, struct hp_part mapped);

#endif
