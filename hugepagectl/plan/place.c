#include "hugepagectl/plan/place.h"

struct place place_of_library(const struct hp_program *program, size_t index,
			      const struct hp_elf *elf, struct hp_after_anchor *after_anchor)
{
	struct hp_object object = hp_elf_object(elf);
	uintptr_t bias = program->libraries[index].address - hp_object_span(&object).start;

	/* It comes in with a dlopen(), and its place depends on what is loaded by then. */
	if (!program->is_main)
		return (struct place){ .forecast = HP_OFFSET_UNKNOWN };
	if (index < program->nr_libraries - program->nr_anchored ||
	    hp_after_anchor_add(after_anchor, &object) != HP_OFFSET_FIXED)
		return PLACE_VARIES;
	return (struct place){ HP_OFFSET_KNOWN, { bias % HP_HUGE_SIZE }, 1 };
}

void place_add_logged(struct place *starts, const struct hp_logged_outcome *logged)
{
	uintptr_t offset = logged->address % HP_HUGE_SIZE;
	size_t i = 0;

	while (i < starts->nr_offsets && starts->offsets[i] != offset)
		i++;
	if (starts->forecast == HP_OFFSET_VARIES || i == HP_MAX_OFFSETS ||
	    logged->outcome.reasons & HP_REASON_BIT(HP_RANDOM_PHASE))
		*starts = PLACE_VARIES;
	else if (i == starts->nr_offsets)
		starts->offsets[starts->nr_offsets++] = offset;
}

struct place place_of_file(struct place starts, const struct hp_elf *elf, size_t index)
{
	if (index >= elf->nr_phdr)
		return PLACE_VARIES;
	for (size_t i = 0; i < starts.nr_offsets; i++)
		starts.offsets[i] = (starts.offsets[i] - elf->phdr[index].p_vaddr) % HP_HUGE_SIZE;
	return starts;
}
