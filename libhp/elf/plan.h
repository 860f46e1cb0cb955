/* How many pool pages a segment will take. It makes the same choices as the runtime. */
#ifndef HP_ELF_PLAN_H
#define HP_ELF_PLAN_H

#include "libhp/elf/file.h"

struct hp_segment_plan {
	struct hp_segment segment; /* at a bias of 0 */
	size_t nr_pages;	   /* for one copy; for a file that is not aligned, the most */
	bool is_exact;		   /* it takes that many at any address */
	bool is_shared;
	enum hp_reason reason; /* why it takes none, or why it is not shared */
};

/*
 * @object is @elf, with its names. False when header @index is not a PT_LOAD. A backend that comes
 * before the pool is tried on a huge page of the file.
 */
bool hp_plan_segment(const struct hp_settings *settings, const struct hp_elf *elf,
		     const struct hp_object *object, size_t index, bool loads_aligned,
		     struct hp_segment_plan *plan);

#endif
