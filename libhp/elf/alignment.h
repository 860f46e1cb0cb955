/* Whether a file is loaded on a 2 MiB boundary, which the thp backend depends on. */
#ifndef HP_ELF_ALIGNMENT_H
#define HP_ELF_ALIGNMENT_H

#include "libhp/elf/file.h"

/* Whether this glibc honours p_align. */
bool hp_glibc_honours_p_align(void);

/*
 * Whether the kernel by itself maps large files from the filesystem of the file @path on 2 MiB
 * boundaries. True when the file cannot be read.
 */
bool hp_filesystem_aligns(const char *path);

/* Whether the file at @path, opened as @elf, is aligned without our help. */
bool hp_loads_aligned(const char *path, const struct hp_elf *elf);

#endif
