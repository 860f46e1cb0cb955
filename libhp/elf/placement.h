/* Whether a file gets the same 2 MiB phase in every process, which sharing depends on. */
#ifndef HP_PLACEMENT_H
#define HP_PLACEMENT_H

#include "libhp/elf/file.h"

/* Whether this glibc honours p_align, and runs PLT calls at full speed under an auditor. */
bool hp_glibc_is_modern(void);

/*
 * Whether the kernel by itself maps large files from the filesystem of @path, a file or a
 * directory, on 2 MiB boundaries. True when there is no file to try it with.
 */
bool hp_filesystem_aligns(const char *path);

/* Whether the file at @path, opened as @elf, lands on a boundary without libhp-align.so. */
bool hp_lands_aligned(const char *path, const struct hp_elf *elf);

#endif
