/* How many pool pages a segment will take. It makes the same choices as the runtime. */
#ifndef HP_ELF_PLAN_H
#define HP_ELF_PLAN_H

#include "libhp/elf/file.h"

/* What is known of a file's offset from a 2 MiB boundary. */
enum hp_forecast {
	HP_OFFSET_KNOWN,   /* it is the object's bias, in every process */
	HP_OFFSET_UNKNOWN, /* all processes have the same one */
	HP_OFFSET_VARIES
};

struct hp_segment_plan {
	struct hp_segment segment; /* at the object's bias */
	size_t nr_pages;	   /* for one copy; where the offset is not known, the most */
	bool is_exact;		   /* it takes that many at any address */
	bool is_shared;
	enum hp_reason reason; /* why it takes none, or why it is not shared */
};

/*
 * @object is @elf, with its names. False when header @index is not a PT_LOAD. A backend that comes
 * before the pool is tried on a huge page of the file.
 */
bool hp_plan_segment(const struct hp_settings *settings, const struct hp_elf *elf,
		     const struct hp_object *object, size_t index, enum hp_forecast forecast,
		     struct hp_segment_plan *plan);

#endif
