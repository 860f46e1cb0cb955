/* Whether a file is loaded on a 2 MiB boundary, which sharing and the thp backend depend on. */
#ifndef HP_ELF_ALIGNMENT_H
#define HP_ELF_ALIGNMENT_H

#include "libhp/elf/file.h"

/* Whether this glibc honours p_align, and runs PLT calls at full speed under an auditor. */
bool hp_glibc_is_modern(void);

/*
 * Whether the kernel by itself maps large files from the filesystem of @path, a file or a
 * directory, on 2 MiB boundaries. True when there is no file to try it with.
 */
bool hp_filesystem_aligns(const char *path);

/* Whether the file at @path, opened as @elf, is aligned without libhp-align.so. */
bool hp_loads_aligned(const char *path, const struct hp_elf *elf);

#endif
