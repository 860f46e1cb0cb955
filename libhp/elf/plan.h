/*
 * How many pages of the pool, or of shm, a segment will take. It makes the same choices as the
 * runtime.
 */
#ifndef HP_ELF_PLAN_H
#define HP_ELF_PLAN_H

#include "libhp/elf/file.h"
#include "libhp/plan/choice.h"
#include "libhp/plan/limits.h"
#include "libhp/profile/hot.h"

/* What is known of a file's offset from a 2 MiB boundary. */
enum hp_forecast {
	HP_OFFSET_KNOWN,   /* it is the object's bias, in every process */
	HP_OFFSET_UNKNOWN, /* all processes have the same one */
	HP_OFFSET_VARIES
};

struct hp_segment_plan {
	struct hp_segment segment; /* at the object's bias */
	enum hp_backend backend;   /* the pool, or else shm; HP_SMALL without pages */
	size_t nr_pages;	   /* for one copy; where the offset is not known, the most */
	bool is_exact;		   /* it takes that many at any address */
	bool is_shared;
	bool is_stale;	       /* the profile is of another build, so all its pages count */
	enum hp_reason reason; /* why it takes none, or why it is not shared */
};

/*
 * @object is @elf, with its names. False when header @index is not a PT_LOAD. A backend that comes
 * before the pool is tried, but never on this file.
 */
bool hp_plan_segment(const struct hp_settings *settings, const struct hp_elf *elf,
		     const struct hp_object *object, size_t index, enum hp_forecast forecast,
		     struct hp_segment_plan *plan);

/*
 * The two halves of that function. First, what does not depend on the address: @object has a bias
 * of 0.
 */
struct hp_facts {
	struct hp_contents contents;
	struct hp_notes notes;
	struct hp_listed listed;
	hp_backends failing;
};

void hp_plan_facts(const struct hp_settings *settings, const struct hp_elf *elf,
		   const struct hp_object *object, size_t index, struct hp_facts *facts);
/*
 * Then the runtime's own choice of pages, for @object at its bias. @segment gets only the pages
 * that go on that backend. Returns why there are none, where there is a reason.
 */
enum hp_reason hp_plan_pages(const struct hp_settings *settings, const struct hp_object *object,
			     size_t index, struct hp_facts facts, struct hp_segment *segment);

#endif
