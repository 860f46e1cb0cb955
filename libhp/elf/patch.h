/* The bytes by which an edit changes a file. */
#ifndef HP_ELF_PATCH_H
#define HP_ELF_PATCH_H

#include "libhp/elf/file.h"

/*
 * Writes what differs between elf->saved and elf->phdr to @fd, which is the file or a copy, open
 * for reading and writing. All or nothing. Returns 0 or a negative errno: -ESTALE when @fd has
 * neither the old headers nor the new.
 */
int hp_elf_patch(const struct hp_elf *elf, int fd);

#endif
