#include "libhp/remap/move.h"

#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/headers/headers.h"
#include "libhp/memory/thp.h"
#include "libhp/plan/choice.h"
#include "libhp/profile/hot.h"
#include "libhp/undo/stale.h"

void hp_move_note(struct hp_move *move, enum hp_reason reason)
{
	if (reason)
		move->outcome.reasons |= HP_REASON_BIT(reason);
}

void hp_move_narrow(struct hp_move *move)
{
	const struct hp_source *source = &move->source;
	struct hp_contents contents = { 0 };
	struct hp_listed listed = hp_profile_find(move->settings->profile, source->object,
						  &source->notes, source->st.st_size);

	if (move->segment.nr_parts)
		hp_contents_read(source->file.fd, source->object, &move->segment, &contents);
	move->outcome.reasons |=
		hp_segment_narrow(move->settings, &contents, listed, &move->segment);
	if (move->segment.kind == HP_CODE && !listed.is_stale)
		move->samples = listed.file;
}

/* Whether the backend has finished the segment. One that fails half-way leaves the rest. */
static bool try_backend(struct hp_move *move, enum hp_backend backend, hp_backend_fn *run)
{
	struct hp_remap_outcome before = move->outcome;
	enum hp_reason reason;
	bool has_taken;

	move->backend = backend;
	move->movable = hp_segment_movable(&move->segment);
	reason = run(move);
	has_taken = move->outcome.huge_bytes > before.huge_bytes;
	/* Why it would not be shared matters only for a copy, or where a copy was refused. */
	if (!has_taken && reason != HP_SHORT_LIVED)
		move->outcome = before;
	if (has_taken && before.backend == HP_SMALL)
		move->outcome.backend = backend;
	hp_move_note(move, reason);
	return has_taken && (!reason || reason == HP_MODIFIED || !move->segment.pages.count);
}

void hp_move_try_backends(struct hp_move *move, hp_backend_fn *run)
{
	hp_reasons skipped = 0;
	hp_backends tried = 0;
	enum hp_backend backend;
	enum hp_reason no_thp;

	do {
		backend = hp_backend_choose(move->settings, &move->segment, tried, &skipped);
		tried |= HP_BACKEND_BIT(backend);
	} while (backend != HP_SMALL && !try_backend(move, backend, run));
	/* Aligning the file would not help on such a host, so do not advise it. */
	if (skipped & HP_REASON_BIT(HP_THP_UNALIGNED) && (no_thp = hp_thp_check()))
		skipped = (skipped & ~HP_REASON_BIT(HP_THP_UNALIGNED)) | HP_REASON_BIT(no_thp);
	move->outcome.reasons |= skipped;
}

/* The file's own name does not count, since a temporary file has a new one each time. */
uint64_t hp_move_segment_id(const struct hp_move *move)
{
	const struct hp_build_id *id = &move->source.notes.build_id;
	struct hp_hash name = { move->segment.index, hp_span_len(move->segment.bytes) };

	hp_hash_add(&name, move->source.st.st_size);
	hp_hash_bytes(&name, id->bytes, id->len);
	return move->settings->always_copies ? 0 : name.low | 1;
}

size_t hp_move_image_offset(const struct hp_move *move, uintptr_t addr)
{
	return move->tables.len + hp_extents_offset(&move->movable, addr);
}

static uintptr_t first_page(const struct hp_object *object)
{
	for (size_t i = 0; i < object->nr_phdr; i++)
		if (object->phdr[i].p_type == PT_LOAD)
			return hp_round_down(object->bias + object->phdr[i].p_vaddr,
					     object->page_size);
	return 0;
}

/* Anonymous BSS needs no entry: it is what it was before. */
static bool add_bss(const struct hp_move *move, struct hp_span run, struct hp_range how)
{
	const struct hp_segment *segment = &move->segment;

	how.span = run;
	how.prot = segment->prot;
	if (segment->nr_parts && segment->parts[0].span.end > run.start)
		how.span.start = segment->parts[0].span.end;
	return !how.on_pool || !hp_span_len(how.span) || hp_ranges_add(&how, move->is_locked);
}

static bool add_parts(const struct hp_move *move, struct hp_span run, struct hp_range how)
{
	const struct hp_source *source = &move->source;

	how.file_id = hp_file_id(&source->st);
	how.path = source->object->path ? hp_string_keep(source->object->path) : NULL;
	/* Without the path, discarded data could not get the file's bytes back. */
	if (source->object->path && !how.path)
		return false;
	how.image_base = run.start - hp_move_image_offset(move, run.start);
	for (size_t i = 0; i < move->segment.nr_parts; i++) {
		struct hp_part part = hp_part_clip(move->segment.parts[i], run);

		how.span = part.span;
		how.file_base = part.span.start - part.offset;
		how.prot = hp_source_prot(source, part);
		if (hp_span_len(part.span) && !hp_ranges_add(&how, move->is_locked))
			return false;
	}
	return true;
}

bool hp_move_begin_swap(const struct hp_move *move, struct hp_span run, struct hp_range how)
{
	if (move->backend == HP_SHM)
		return true;
	how.is_data = move->segment.kind == HP_DATA;
	if (move->can_unload)
		hp_range_set_header(&how, first_page(move->source.object));
	if (add_parts(move, run, how) && (!how.is_data || add_bss(move, run, how)))
		return true;
	hp_ranges_forget(run);
	return false;
}

void hp_move_end_swap(struct hp_move *move, struct hp_span run, struct hp_range how, bool is_done)
{
	if (is_done) {
		move->outcome.huge_bytes += hp_span_len(run);
		hp_extents_cut(&move->segment.pages, run);
	} else {
		hp_ranges_forget(run);
	}
	/* Pool pages never leave memory, so the kernel does not lock them. */
	if (move->is_locked && !(is_done && how.on_pool))
		hp_sys(mlock, run.start, hp_span_len(run));
}

enum hp_reason hp_move_swap(struct hp_move *move, struct hp_range how,
			    long (*swap)(const struct hp_move *move, struct hp_span run, long from),
			    long from)
{
	size_t all = move->outcome.huge_bytes + hp_extents_len(&move->movable);

	hp_extents_foreach(extent, &move->movable) {
		struct hp_span rest = *extent, run;

		while (hp_span_len(run = hp_source_next_unpatched(&move->source, &rest))) {
			bool is_done;

			/* Check again: a call that bypasses the hooks may have changed it since. */
			if (move->is_in_use && hp_source_check(&move->source, run))
				return HP_MAPPING_CHANGED;
			if (!hp_move_begin_swap(move, run, how))
				return HP_TABLE_FULL;
			is_done = swap(move, run, from) >= 0;
			if (!is_done)
				hp_source_map_back(&move->source, run);
			hp_move_end_swap(move, run, how, is_done);
			if (!is_done)
				return HP_REFUSED;
		}
	}
	return move->outcome.huge_bytes < all ? HP_MODIFIED : HP_OK;
}
