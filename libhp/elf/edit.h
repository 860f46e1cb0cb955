/* Changes to elf->phdr, in memory only. save.h writes them to the file. */
#ifndef HP_ELF_EDIT_H
#define HP_ELF_EDIT_H

#include "libhp/elf/file.h"

/*
 * In p_flags, where hp_elf_align() notes the former p_align. These are the six bits of PF_MASKOS
 * that neither mark uses. Loaders ignore them.
 */
#define HP_PF_FORMER_ALIGN 0x0ee00000U

/* Marks header @index. -ERANGE when there is none, -EINVAL when it is not a PT_LOAD. */
int hp_elf_mark(struct hp_elf *elf, size_t index);
/* Marks each PT_LOAD that has all of @flags: 0 for every one, PF_X for code. */
void hp_elf_mark_all(struct hp_elf *elf, uint32_t flags);
void hp_elf_unmark_all(struct hp_elf *elf);

/*
 * Raises p_align of the first PT_LOAD to 2 MiB, unless hp_elf_is_aligned() already. -EINVAL when
 * its address and offset differ modulo 2 MiB, for glibc before 2.35 would then reject the file.
 * -ENOTSUP when the change could not be undone.
 */
int hp_elf_align(struct hp_elf *elf);
/* Undoes hp_elf_align(). An alignment that the linker chose stays. */
void hp_elf_unalign(struct hp_elf *elf);
/* Whether the file has a fixed address, or asks the loader for a 2 MiB boundary. */
bool hp_elf_is_aligned(const struct hp_elf *elf);
/* Whether hp_elf_unalign() has something to undo. */
bool hp_elf_can_unalign(const struct hp_elf *elf);

/* Whether elf->phdr differs from the file. */
bool hp_elf_is_changed(const struct hp_elf *elf);

#endif
