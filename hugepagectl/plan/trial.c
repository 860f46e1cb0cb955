#include "hugepagectl/plan/trial.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hugepagectl/spawn/holder.h"
#include "libhp/base/anon.h"
#include "libhp/undo/ranges.h"

static bool map_parts(const struct hp_segment *segment, int fd)
{
	for (size_t i = 0; i < segment->nr_parts; i++) {
		const struct hp_part *part = &segment->parts[i];

		if (mmap((void *)part->span.start, hp_span_len(part->span), part->prot,
			 MAP_PRIVATE | MAP_FIXED, fd, (off_t)part->offset) == MAP_FAILED)
			return false;
	}
	return true;
}

struct hp_remap_outcome hp_trial_segment(const struct hp_settings *settings,
					 const struct hp_object *object, size_t index, int fd,
					 struct hp_span *mapping)
{
	struct hp_remap_outcome outcome = { .backend = HP_SMALL,
					    .reasons = HP_REASON_BIT(HP_REFUSED) };
	struct hp_object placed = *object;
	struct hp_segment segment;
	struct hp_request request = { settings,	  &placed,	   &segment,
				      HP_AT_MMAP, HP_OFFSET_ASKED, .fd = fd };
	struct hp_span pages;
	long room;

	*mapping = (struct hp_span){ 0 };
	hp_segment_describe(object, index, settings->edges, &segment);
	pages = hp_extents_hull(&segment.pages);
	room = hp_anon_map(hp_span_len(pages));
	if (room < 0)
		return outcome;
	placed.bias += room - pages.start;
	*mapping = (struct hp_span){ room, room + hp_span_len(pages) };
	hp_segment_describe(&placed, index, settings->edges, &segment);
	if (map_parts(&segment, fd)) {
		outcome = hp_remap_segment(&request);
		hp_ranges_forget(*mapping);
	}
	return outcome;
}

enum hp_reason hp_trial(enum hp_backend backend, int scratch)
{
	const Elf64_Phdr code = { .p_type = PT_LOAD,
				  .p_flags = PF_R | PF_X,
				  .p_offset = HP_HUGE_SIZE,
				  .p_vaddr = HP_HUGE_SIZE,
				  .p_filesz = HP_HUGE_SIZE,
				  .p_memsz = HP_HUGE_SIZE };
	struct hp_object object = { .phdr = &code, .nr_phdr = 1, .page_size = getpagesize() };
	struct hp_settings settings = { .libraries = true,
					.always_copies = true,
					.kinds = 1U << HP_CODE,
					.nr_backends = 1,
					.backends = { backend },
					.cache = backend == HP_POOL ? "/proc" : NULL };
	struct hp_remap_outcome outcome;
	struct hp_span mapping;

	if (backend == HP_SHM)
		settings.job = holder_start(NULL);
	outcome = hp_trial_segment(&settings, &object, 0, scratch, &mapping);
	munmap((void *)mapping.start, hp_span_len(mapping));
	holder_end(&settings.job);
	if (outcome.huge_bytes)
		return HP_OK;
	return hp_reason_first(outcome.reasons & ~HP_REASON_BIT(HP_NO_CACHE)) ?: HP_REFUSED;
}
