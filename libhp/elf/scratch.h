/* Scratch files for trying thp. A try on a user's file would leave it huge for everyone. */
#ifndef HP_ELF_SCRATCH_H
#define HP_ELF_SCRATCH_H

#include <stdbool.h>

#include "libhp/base/span.h"

#define HP_NR_SCRATCH_PLACES 3
#define HP_SCRATCH_SIZE (2 * HP_HUGE_SIZE)

/* A file of zeros without a name, in the directory with that number. Returns a descriptor or -1. */
int hp_scratch_open(size_t place);

/* Whether thp works on a scratch file whose filesystem is of the same type as that of @path. */
bool hp_thp_works_like(const char *path);

#endif
