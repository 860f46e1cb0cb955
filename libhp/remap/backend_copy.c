/* The copy backend: a private copy of a read-only segment on anonymous huge pages. */
#include "libhp/base/anon.h"
#include "libhp/base/sys.h"
#include "libhp/cache/waste.h"
#include "libhp/memory/thp.h"
#include "libhp/remap/backend.h"
#include "libhp/remap/record.h"
#include "libhp/undo/ranges.h"

static uintptr_t place_in(const struct hp_move *move, uintptr_t copy, uintptr_t addr)
{
	return copy + hp_extents_offset(&move->movable, addr);
}

static bool swap(const struct hp_move *move, struct hp_span run, const void *copy)
{
	if (hp_record_run(move, run, 0) &&
	    !hp_anon_move(place_in(move, (uintptr_t)copy, run.start), run))
		return true;
	hp_ranges_forget(run);
	return false;
}

/* Moved pages leave holes in the copy, and other threads may have mapped something there since. */
static void unmap_leftovers(const struct hp_move *move, uintptr_t copy)
{
	hp_extents_foreach_page(page, &move->movable)
		if (!hp_ranges_next(NULL, hp_span_page(page)))
			hp_sys(munmap, place_in(move, copy, page), HP_HUGE_SIZE);
}

static enum hp_reason fill(const struct hp_move *move, uintptr_t copy, size_t len)
{
	hp_extents_foreach(extent, &move->movable)
		if (hp_source_read(&move->source, *extent,
				   (void *)place_in(move, copy, extent->start)))
			return HP_FILE_CHANGED;
	__builtin___clear_cache((char *)copy, (char *)copy + len);
	if (hp_sys(mprotect, copy, len, hp_move_prot(move)))
		return HP_REFUSED;
	return HP_OK;
}

static enum hp_reason make_copy(struct hp_move *move)
{
	size_t len = hp_extents_len(&move->movable);
	uintptr_t copy = 0;
	enum hp_reason reason = hp_thp_map(len, &copy);

	if (reason)
		return reason;
	reason = fill(move, copy, len);
	if (!reason)
		reason = hp_move_swap(move, swap, (void *)copy);
	unmap_leftovers(move, copy);
	return reason;
}

enum hp_reason hp_backend_copy(struct hp_move *move)
{
	struct hp_copy copy = { .segment = hp_move_segment_id(move) };
	enum hp_reason reason = hp_record_check(move);

	if (reason)
		return reason;
	if (!hp_waste_begin(&copy))
		return HP_SHORT_LIVED;
	reason = make_copy(move);
	hp_waste_end(&copy);
	return reason;
}
