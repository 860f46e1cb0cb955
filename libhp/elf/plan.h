/* The pool pages that a segment will take, from the runtime's own planner. */
#ifndef HP_ELF_PLAN_H
#define HP_ELF_PLAN_H

#include "libhp/elf/file.h"

struct hp_segment_plan {
	struct hp_segment segment; /* as planned at a bias of 0 */
	size_t nr_pages;	   /* for one copy; at a random phase, the most */
	bool is_exact;		   /* every phase takes that many */
	bool is_shared;
	enum hp_reason reason; /* why it takes none, or why it is not shared */
};

/* @object is @elf, with its names. False when header @index is not a PT_LOAD. */
bool hp_plan_segment(const struct hp_settings *settings, const struct hp_elf *elf,
		     const struct hp_object *object, size_t index, bool loads_aligned,
		     struct hp_segment_plan *plan);

#endif
