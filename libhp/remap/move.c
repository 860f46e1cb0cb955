#include "libhp/remap/move.h"

#include "libhp/base/sys.h"
#include "libhp/headers/headers.h"
#include "libhp/memory/thp.h"
#include "libhp/plan/choice.h"
#include "libhp/profile/hot.h"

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

int hp_move_prot(const struct hp_move *move)
{
	return move->segment.prot | move->source.extra_prot;
}

void hp_move_note_done(struct hp_move *move, struct hp_span run)
{
	move->outcome.huge_bytes += hp_span_len(run);
	hp_extents_cut(&move->segment.pages, run);
}

enum hp_reason hp_move_swap(struct hp_move *move,
			    bool (*swap)(const struct hp_move *move, struct hp_span run,
					 const void *context),
			    const void *context)
{
	size_t all = move->outcome.huge_bytes + hp_extents_len(&move->movable);

	hp_extents_foreach(extent, &move->movable) {
		struct hp_span rest = *extent, run;

		while (hp_span_len(run = hp_source_next_unpatched(&move->source, &rest))) {
			bool is_done;

			/* Check again: a call that bypasses the hooks may have changed it since. */
			if (move->is_in_use && hp_source_check(&move->source, run))
				return HP_MAPPING_CHANGED;
			is_done = swap(move, run, context);
			if (!is_done)
				hp_source_map_back(&move->source, run);
			if (move->is_locked)
				hp_sys(mlock, run.start, hp_span_len(run));
			if (!is_done)
				return HP_REFUSED;
			hp_move_note_done(move, run);
		}
	}
	return move->outcome.huge_bytes < all ? HP_MODIFIED : HP_OK;
}
