/* The two questions of the editor that only section headers can answer. */
#ifndef HP_ELF_SECTIONS_H
#define HP_ELF_SECTIONS_H

#include "libhp/elf/file.h"

/* Whether @path holds only the debug information of another file, which has a checksum of it. */
bool hp_elf_is_debug_file(const char *path);

/* Whether a tool has added the segment @phdr after linking, and nothing in it needs over @align. */
bool hp_elf_is_appended(const struct hp_elf *elf, const Elf64_Phdr *phdr, uint64_t align);

#endif
