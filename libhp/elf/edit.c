#include "libhp/elf/edit.h"

#include <errno.h>
#include <string.h>

#include "libhp/elf/sections.h"
#include "libhp/plan/offset.h"

int hp_elf_mark(struct hp_elf *elf, size_t index)
{
	if (index >= elf->nr_phdr)
		return -ERANGE;
	if (elf->phdr[index].p_type != PT_LOAD)
		return -EINVAL;
	elf->phdr[index].p_flags |= HP_PF_MARK;
	return 0;
}

void hp_elf_mark_all(struct hp_elf *elf, uint32_t flags)
{
	for (size_t i = 0; i < elf->nr_phdr; i++) {
		if (elf->phdr[i].p_type == PT_LOAD && (elf->phdr[i].p_flags & flags) == flags)
			elf->phdr[i].p_flags |= HP_PF_MARK;
	}
}

void hp_elf_unmark_all(struct hp_elf *elf)
{
	for (size_t i = 0; i < elf->nr_phdr; i++) {
		if (elf->phdr[i].p_type == PT_LOAD)
			elf->phdr[i].p_flags &= ~HP_PF_MARK;
	}
}

/* hp_elf_open() has made sure that there is one. */
static Elf64_Phdr *first_load(const struct hp_elf *elf)
{
	Elf64_Phdr *phdr = elf->phdr;

	while (phdr->p_type != PT_LOAD)
		phdr++;
	return phdr;
}

/*
 * The note is a number: 1 for a p_align of 0, and n + 2 for 2^n. Its low three bits lie below the
 * mark, and the others above. Nothing else in a file tells the former value for sure: there may be
 * no other PT_LOAD, or they may differ, or the linker itself may have asked for 2 MiB.
 */
static uint32_t note_of(uint64_t align)
{
	uint32_t number = align ? __builtin_ctzll(align) + 2 : 1;

	return (number & 7) << 21 | (number >> 3) << 25;
}

static bool read_note(const Elf64_Phdr *phdr, uint64_t *former)
{
	for (*former = 0; *former < HP_HUGE_SIZE; *former = *former ? *former * 2 : 1) {
		if (note_of(*former) == (phdr->p_flags & HP_PF_FORMER_ALIGN))
			return true;
	}
	return false;
}

/* strip and similar tools may put p_align back, and leave the note. */
static bool has_own_note(const Elf64_Phdr *phdr, uint64_t *former)
{
	return read_note(phdr, former) &&
	       (phdr->p_align == HP_HUGE_SIZE || phdr->p_align == *former);
}

int hp_elf_align(struct hp_elf *elf)
{
	Elf64_Phdr *phdr = first_load(elf);
	uint64_t former;

	if (elf->type == ET_EXEC || phdr->p_align >= HP_HUGE_SIZE)
		return 0;
	if ((phdr->p_vaddr - phdr->p_offset) % HP_HUGE_SIZE)
		return -EINVAL;
	if (phdr->p_align & (phdr->p_align - 1))
		return -ENOTSUP;
	if (phdr->p_flags & HP_PF_FORMER_ALIGN && !has_own_note(phdr, &former))
		return -ENOTSUP;
	phdr->p_flags |= note_of(phdr->p_align);
	phdr->p_align = HP_HUGE_SIZE;
	return 0;
}

void hp_elf_unalign(struct hp_elf *elf)
{
	Elf64_Phdr *phdr = first_load(elf);
	uint64_t former;

	if (!has_own_note(phdr, &former))
		return;
	phdr->p_flags &= ~HP_PF_FORMER_ALIGN;
	phdr->p_align = former;
	/* patchelf gives a segment that it adds the file's largest alignment, which was ours. */
	while (++phdr < elf->phdr + elf->nr_phdr)
		if (phdr->p_type == PT_LOAD && phdr->p_align == HP_HUGE_SIZE &&
		    hp_elf_is_appended(elf, phdr, former))
			phdr->p_align = former;
}

/* The kernel and the loader go by the largest alignment of any segment. */
bool hp_elf_is_aligned(const struct hp_elf *elf)
{
	struct hp_object object = hp_elf_object(elf);

	return elf->type == ET_EXEC || hp_object_align(&object) >= HP_HUGE_SIZE;
}

bool hp_elf_can_unalign(const struct hp_elf *elf)
{
	uint64_t former;

	return has_own_note(first_load(elf), &former);
}

bool hp_elf_is_changed(const struct hp_elf *elf)
{
	return memcmp(elf->phdr, elf->saved, elf->nr_phdr * sizeof(*elf->phdr)) != 0;
}
