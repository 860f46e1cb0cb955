#include "libhp/remap/remap.h"

#include "libhp/base/lock.h"
#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/cache/job.h"
#include "libhp/memory/thp.h"
#include "libhp/remap/backend.h"
#include "libhp/undo/ranges.h"

static enum hp_reason run_backend(struct hp_move *move)
{
	if (move->segment.kind == HP_DATA)
		return hp_backend_data(move);
	if (move->backend == HP_THP)
		return hp_backend_thp(move);
	if (move->backend == HP_SHM)
		return hp_backend_shm(move);
	return move->backend == HP_POOL ? hp_backend_pool(move) : hp_backend_copy(move);
}

/* Reports what an earlier remap of the segment left. Anonymous memory has no name to go by. */
static bool was_remapped(struct hp_move *move)
{
	hp_extents_foreach_page(page, &move->segment.pages) {
		struct hp_range *range = hp_ranges_next(NULL, hp_span_page(page));
		struct hp_mapping mapping;
		struct hp_origin origin =
			hp_cache_origin(hp_mapping_find(page, &mapping) ? "" : mapping.path);

		if (range && hp_range_is_live(range))
			origin.backend = range->on_pool ? HP_POOL : HP_COPY;
		else if (origin.backend != HP_SHM)
			continue;
		move->outcome.backend = origin.backend;
		move->outcome.shared = origin.is_shared;
		move->outcome.huge_bytes += HP_HUGE_SIZE;
		hp_move_note(move, HP_ALREADY);
	}
	return move->outcome.huge_bytes > 0;
}

/*
 * A write between the copy and the swap would be lost. Other threads can exist even before the
 * library's own constructors run, because those of its dependencies may have started some.
 */
static bool may_be_written(const struct hp_request *request, struct hp_span pages)
{
	bool is_being_relocated =
		request->has_text_relocations && request->occasion == HP_AT_ANY_TIME;

	if (request->segment->kind != HP_DATA && !is_being_relocated)
		return false;
	/* A coroutine's stack may lie in BSS. */
	return hp_span_has(pages, hp_lock_caller_stack()) || !hp_proc_has_no_other_writer();
}

/* The segment is still as the loader mapped it, and its file is open. */
static void remap(struct hp_move *move, const struct hp_request *request)
{
	struct hp_segment *segment = &move->segment;
	struct hp_span pages = hp_extents_hull(&segment->pages);

	/* The table may still know an object that was loaded here before. */
	hp_ranges_forget(pages);
	hp_move_narrow(move);
	if (!segment->pages.count)
		return;
	if (may_be_written(request, pages)) {
		hp_move_note(move, HP_THREADS);
		return;
	}
	move->is_locked = hp_sys_is_locked(pages.start, hp_span_len(pages));
	if (hp_job_share_shortage(&move->settings->job, false))
		hp_thp_note_run_out();
	hp_move_try_backends(move, run_backend);
	if (hp_thp_has_run_out())
		hp_job_share_shortage(&move->settings->job, true);
}

static struct hp_remap_outcome left_alone(const struct hp_request *request, enum hp_reason reason)
{
	struct hp_remap_outcome outcome = { .backend = HP_SMALL, .reasons = HP_REASON_BIT(reason) };

	if (reason == HP_KIND_OFF && request->segment->kind == HP_DATA && request->segment->marked)
		outcome.reasons |= HP_REASON_BIT(HP_MARKED_DATA);
	return outcome;
}

struct hp_remap_outcome hp_remap_segment(const struct hp_request *request)
{
	enum hp_occasion occasion = request->occasion;
	struct hp_span pages = hp_extents_hull(&request->segment->pages);
	struct hp_move move = {
		.settings = request->settings,
		.segment = *request->segment,
		.source = { .object = request->object,
			    .segment = request->segment,
			    .file = { occasion == HP_AT_MMAP ? request->fd : -1, true },
			    .is_self_mapped = occasion == HP_AT_MMAP,
			    /* A POSIX lock on the program's file survives execve(). */
			    .may_be_locked = occasion == HP_AT_ANY_TIME || request->object->is_main,
			    .pagemap = -1 },
		.offset = request->offset,
		.is_in_use = occasion == HP_AT_ANY_TIME,
		.outcome.backend = HP_SMALL,
	};
	enum hp_reason reason = hp_segment_select(move.settings, request->object, request->segment);

	if (reason)
		return left_alone(request, reason);
	hp_ranges_claim(pages);
	reason = hp_source_open(&move.source);
	if (!reason)
		remap(&move, request);
	else if (!was_remapped(&move))
		hp_move_note(&move, reason);
	hp_source_close(&move.source);
	hp_ranges_claim((struct hp_span){ 0 });
	return move.outcome;
}
