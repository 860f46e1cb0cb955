/* Whether a file gets the same 2 MiB phase in every process, which sharing depends on. */
#ifndef HP_PLACEMENT_H
#define HP_PLACEMENT_H

#include "libhp/elf/file.h"

/* Whether this glibc honours p_align, and runs PLT calls at full speed under an auditor. */
bool hp_glibc_is_modern(void);

/* Whether the file at @path, opened as @elf, lands on a boundary without libhp-align.so. */
bool hp_lands_aligned(const char *path, const struct hp_elf *elf);

#endif
