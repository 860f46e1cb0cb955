#include "libhp/remap/record.h"

#include <stdatomic.h>

#include "libhp/base/anon.h"
#include "libhp/plan/offset.h"
#include "libhp/undo/ranges.h"

static atomic_bool hooks_are_bypassed;

void hp_record_note_bypass(void)
{
	hooks_are_bypassed = true;
}

enum hp_reason hp_record_check(const struct hp_move *move)
{
	if (hooks_are_bypassed)
		return HP_NO_HOOKS;
	return hp_ranges_have_room(move->movable.count + HP_MAX_PARTS,
				   hp_extents_len(&move->movable)) ?
		       HP_OK :
		       HP_TABLE_FULL;
}

bool hp_record_run(const struct hp_move *move, struct hp_span run, uint64_t image_id)
{
	const struct hp_source *source = &move->source;
	const struct hp_object *object = source->object;
	const struct hp_segment *segment = &move->segment;
	struct hp_range range = {
		.span = run,
		.segment = segment->bytes.start,
		.file_id = hp_file_id(&source->st),
		.path = object->path ? hp_string_keep(object->path) : NULL,
		.image_base = run.start - hp_move_image_offset(move, run.start),
		.image_id = image_id,
		.header = source->is_self_mapped ? 0 : object->bias + hp_object_span(object).start,
		.prot = segment->prot,
		.on_pool = move->backend == HP_POOL,
		.goes_by_page = segment->kind == HP_DATA,
	};

	/* Without the path, discarded data could not get the file's bytes back. */
	if (object->path && !range.path)
		return false;
	for (size_t i = 0; i < segment->nr_parts; i++) {
		struct hp_part part = segment->parts[i];

		range.file_base = part.span.start - part.offset;
		range.file_end = part.span.end;
		if (range.goes_by_page)
			break;
		range.span = hp_span_common(part.span, run);
		range.prot = hp_source_prot(source, part);
		if (!hp_ranges_add(range))
			return false;
	}
	/* Anonymous BSS needs no entry: it is what it was before. */
	if (range.goes_by_page && !range.on_pool)
		range.span = hp_span_common(run, (struct hp_span){ 0, range.file_end });
	return !range.goes_by_page || hp_ranges_add(range);
}
