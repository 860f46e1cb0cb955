/* The offsets from a 2 MiB boundary at which a file will be loaded. See libhp/plan/offset.h. */
#ifndef HUGEPAGECTL_PLAN_PLACE_H
#define HUGEPAGECTL_PLAN_PLACE_H

#include "hugepagectl/proc/logfile.h"
#include "hugepagectl/spawn/program.h"
#include "libhp/elf/plan.h"
#include "libhp/plan/offset.h"

struct place {
	enum hp_forecast forecast;
	uintptr_t offsets[HP_MAX_OFFSETS]; /* where they are known */
	size_t nr_offsets;
};

#define PLACE_ALIGNED ((struct place){ HP_OFFSET_KNOWN, .nr_offsets = 1 })
#define PLACE_VARIES ((struct place){ .forecast = HP_OFFSET_VARIES })

/* For library @index of @program, which is open as @elf. Call it for each of them, in order. */
struct place place_of_library(const struct hp_program *program, size_t index,
			      const struct hp_elf *elf, struct hp_after_anchor *after_anchor);

/* Adds where one segment began in a run without backends. @starts begins as zeros. */
void place_add_logged(struct place *starts, const struct hp_logged_outcome *logged);
/* The place of the file, from those of its segment @index. */
struct place place_of_file(struct place starts, const struct hp_elf *elf, size_t index);

#endif
