#include "libhp/elf/plan.h"

#include "libhp/cache/proof.h"
#include "libhp/remap/headers.h"

static struct hp_span shifted(struct hp_span span, uintptr_t bias)
{
	return (struct hp_span){ span.start + bias, span.end + bias };
}

/* @contents are those at a bias of 0. */
static size_t pages_at(const struct hp_settings *settings, const struct hp_object *object,
		       size_t index, struct hp_contents contents, enum hp_reason *reason)
{
	struct hp_segment segment;
	struct hp_extents movable;
	hp_reasons limits;

	hp_segment_describe(object, index, settings->edges, &segment);
	*reason = hp_segment_select(settings, object, &segment);
	if (*reason || !(segment.kind == HP_DATA ? settings->data_on_pool :
						   hp_settings_use(settings, HP_POOL)))
		return 0;
	contents.code = shifted(contents.code, object->bias);
	for (size_t i = 0; i < contents.nr_payloads; i++)
		contents.payloads[i] = shifted(contents.payloads[i], object->bias);
	limits = hp_segment_limit(settings, &contents, &segment);
	*reason =
		segment.pages.count ? hp_segment_check_movable(&segment) : hp_reason_first(limits);
	movable = hp_segment_movable(&segment);
	return *reason ? 0 : hp_extents_nr_pages(&movable);
}

static enum hp_reason why_not_shared(const struct hp_elf *elf, const struct hp_object *object,
				     bool loads_aligned)
{
	struct hp_notes notes = { 0 };
	struct hp_hash name;

	if (!loads_aligned)
		return HP_RANDOM_PHASE;
	hp_notes_read(elf->fd, object, &notes);
	if (!hp_proof_identify(elf->fd, &elf->stat, &notes, &name) ||
	    !hp_proof_is_possible(elf->fd, &elf->stat))
		return HP_UNPROVEN_FILE;
	return HP_OK;
}

bool hp_plan_segment(const struct hp_settings *settings, const struct hp_elf *elf,
		     const struct hp_object *object, size_t index, bool loads_aligned,
		     struct hp_segment_plan *plan)
{
	const struct hp_segment *segment = &plan->segment;
	struct hp_object placed = *object;
	struct hp_contents contents;

	if (!hp_segment_describe(object, index, settings->edges, &plan->segment))
		return false;
	hp_contents_read(elf->fd, object, segment, &contents);
	plan->nr_pages = pages_at(settings, object, index, contents, &plan->reason);
	plan->is_exact = true;
	for (placed.bias = 0; !loads_aligned && placed.bias < HP_HUGE_SIZE;
	     placed.bias += object->page_size) {
		enum hp_reason reason;
		size_t nr_pages = pages_at(settings, &placed, index, contents, &reason);

		plan->is_exact &= nr_pages == plan->nr_pages;
		if (nr_pages > plan->nr_pages)
			plan->nr_pages = nr_pages;
	}
	if (plan->nr_pages)
		plan->reason = segment->kind == HP_DATA ?
				       HP_OK :
				       why_not_shared(elf, object, loads_aligned);
	plan->is_shared = plan->nr_pages && !plan->reason && segment->kind != HP_DATA;
	return true;
}
