#include "libhp/plan/offset.h"

/*
 * Aligning the anchor leaves a gap of random size behind it. A library that fits goes there, and so
 * does not move the later ones. A library of LARGEST_GAP or more never fits. Libraries of
 * SMALLEST_GAP in total always fit, beside ld.so.cache and the loader's own memory.
 */
#define LARGEST_GAP (2 * HP_ANCHOR_ALIGN + HP_HUGE_SIZE)
#define SMALLEST_GAP (HP_HUGE_SIZE - HP_HUGE_SIZE / 8)

struct hp_span hp_object_span(const struct hp_object *object)
{
	struct hp_span span = { UINTPTR_MAX, 0 };

	for (const Elf64_Phdr *phdr = object->phdr; phdr < object->phdr + object->nr_phdr; phdr++) {
		if (phdr->p_type != PT_LOAD)
			continue;
		if (phdr->p_vaddr < span.start)
			span.start = phdr->p_vaddr;
		if (phdr->p_vaddr + phdr->p_memsz > span.end)
			span.end = phdr->p_vaddr + phdr->p_memsz;
	}
	return hp_span_exterior(span, object->page_size);
}

size_t hp_object_align(const struct hp_object *object)
{
	size_t align = object->page_size;

	for (const Elf64_Phdr *phdr = object->phdr; phdr < object->phdr + object->nr_phdr; phdr++)
		if (phdr->p_type == PT_LOAD && phdr->p_align > align &&
		    !(phdr->p_align & (phdr->p_align - 1)))
			align = phdr->p_align;
	return align;
}

enum hp_offset hp_after_anchor_add(struct hp_after_anchor *after_anchor,
				   const struct hp_object *object)
{
	size_t len = hp_span_len(hp_object_span(object));

	if (len >= LARGEST_GAP)
		return after_anchor->small_bytes <= SMALLEST_GAP ? HP_OFFSET_FIXED :
								   HP_OFFSET_LIKELY;
	after_anchor->small_bytes += len + hp_object_align(object);
	return HP_OFFSET_LIKELY;
}
