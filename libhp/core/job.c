/* The bookkeeping that backends have in common. */
#include "libhp/core/backend.h"
#include "libhp/core/sys.h"
#include "libhp/core/text.h"

void hp_job_note(struct hp_job *job, enum hp_reason reason)
{
	if (reason)
		job->result.reasons |= HP_REASON_BIT(reason);
}

static uintptr_t first_page(const struct hp_object *object)
{
	for (size_t i = 0; i < object->nr_phdr; i++)
		if (object->phdr[i].p_type == PT_LOAD)
			return hp_round_down(object->bias + object->phdr[i].p_vaddr,
					     object->page_size);
	return 0;
}

void hp_job_record(struct hp_job *job, struct hp_span span, struct hp_range how)
{
	const struct hp_source *source = &job->source;

	job->result.huge_bytes += hp_span_len(span);
	/* A program that maps a segment by itself unmaps it through the hooks. */
	if (!source->is_borrowed)
		hp_range_set_witness(&how, first_page(source->object));
	if (how.on_pool && job->segment->kind == HP_DATA) {
		/* BSS; the parts below replace the rest. */
		how.span = span;
		how.prot = job->segment->prot;
		hp_ranges_add(&how);
	}
	how.file_id = hp_file_id(&source->st);
	how.path = source->object->path ? hp_text_keep(source->object->path) : NULL;
	for (size_t i = 0; i < job->segment->nr_parts; i++) {
		struct hp_part part = hp_part_clip(job->segment->parts[i], span);

		how.span = part.span;
		how.file_base = part.span.start - part.offset;
		how.prot = part.prot | (part.prot & PROT_EXEC ? source->extra_prot : 0);
		if (hp_span_len(part.span))
			hp_ranges_add(&how);
	}
}

enum hp_reason hp_job_swap(struct hp_job *job, struct hp_range how,
			   long (*swap)(const struct hp_job *job, struct hp_span run, long from),
			   long from)
{
	struct hp_span rest = job->segment->movable, run;

	while (hp_span_len(run = hp_source_next_unpatched(&job->source, &rest))) {
		if (!hp_ranges_have_room(HP_MAX_PARTS))
			return HP_TABLE_FULL;
		if (swap(job, run, from) < 0) {
			hp_source_map_back(&job->source, run);
			return HP_REFUSED;
		}
		hp_job_record(job, run, how);
	}
	return job->result.huge_bytes < hp_span_len(job->segment->movable) ? HP_MODIFIED : HP_OK;
}
