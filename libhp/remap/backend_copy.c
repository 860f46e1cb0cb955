/* The copy backend: a private copy of a read-only segment on anonymous huge pages. */
#include "libhp/base/anon.h"
#include "libhp/base/sys.h"
#include "libhp/cache/waste.h"
#include "libhp/memory/thp.h"
#include "libhp/remap/backend.h"

static uintptr_t place_in(const struct hp_move *move, uintptr_t copy, uintptr_t addr)
{
	return copy + hp_extents_offset(&move->movable, addr);
}

static long move_run(const struct hp_move *move, struct hp_span run, long copy)
{
	return hp_anon_move(place_in(move, copy, run.start), run);
}

static void unmap(uintptr_t start, uintptr_t end)
{
	if (start < end)
		hp_sys(munmap, start, end - start);
}

/* Moved pages leave holes in the copy, and other threads may have mapped something there since. */
static void unmap_leftovers(const struct hp_move *move, uintptr_t copy)
{
	uintptr_t from = copy;
	struct hp_range moved;

	hp_ranges_foreach(moved, hp_extents_hull(&move->movable)) {
		unmap(from, place_in(move, copy, moved.span.start));
		from = place_in(move, copy, moved.span.end);
	}
	unmap(from, copy + hp_extents_len(&move->movable));
}

static enum hp_reason fill(const struct hp_move *move, uintptr_t copy, size_t len)
{
	hp_extents_foreach(extent, &move->movable)
		if (hp_source_read(&move->source, *extent,
				   (void *)place_in(move, copy, extent->start)))
			return HP_FILE_CHANGED;
	__builtin___clear_cache((char *)copy, (char *)copy + len);
	if (hp_sys(mprotect, copy, len, move->segment.prot | move->source.extra_prot))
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
		reason = hp_move_swap(move, (struct hp_range){ 0 }, move_run, (long)copy);
	unmap_leftovers(move, copy);
	return reason;
}

enum hp_reason hp_backend_copy(struct hp_move *move)
{
	struct hp_copy copy = { .segment = hp_move_segment_id(move) };
	enum hp_reason reason;

	if (!hp_waste_begin(&copy))
		return HP_SHORT_LIVED;
	reason = make_copy(move);
	hp_waste_end(&copy);
	return reason;
}
