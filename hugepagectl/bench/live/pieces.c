#include "hugepagectl/bench/live/pieces.h"

#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/attach/remote/chunks.h"
#include "hugepagectl/util/cli.h"
#include "libhp/cache/cache.h"

static uint64_t identify(const struct hp_move *move)
{
	struct hp_hash id = { move->source.st.st_dev, move->source.st.st_ino };

	hp_hash_add(&id, move->segment.bytes.start);
	return id.low;
}

size_t pieces_find(const struct pieces *pieces, const struct hp_move *move)
{
	uint64_t segment = identify(move);
	size_t i = 0;

	while (i < pieces->count && pieces->items[i].segment != segment)
		i++;
	return i;
}

/* Our own copy can stand in for any other on shm. An image on the pool must be opened to come back.
 */
static enum hp_reason study_image(struct piece *piece, struct copies *copies,
				  const struct remote *remote, struct hp_move *move)
{
	const struct hp_mapping *found = &piece->found;
	struct hp_origin origin = hp_cache_origin(found->path);

	if (origin.backend == HP_SMALL || !swap_is_same(found, found, piece->span) ||
	    found->prot != move->segment.prot)
		return HP_MAPPING_CHANGED;
	if (!hp_source_equals_file(&move->source, piece->span))
		return HP_MODIFIED;
	piece->found_fd = copies_hold(copies, remote, found);
	return piece->found_fd >= 0 || origin.backend == HP_SHM ? HP_OK : HP_ALREADY;
}

static enum hp_reason study(struct piece *piece, struct copies *copies, const struct remote *remote,
			    struct hp_move *move)
{
	const struct hp_mapping *found = mappings_at(&remote->mappings, piece->span.start);

	if (!found)
		return HP_MAPPING_CHANGED;
	piece->found = *found;
	/* It was forked by a process that we have switched, and that has ended since. */
	piece->was_on_file =
		copies_are_behind(copies, found) || !hp_source_check(&move->source, piece->span);
	if (!piece->was_on_file)
		return study_image(piece, copies, remote, move);
	return swap_finds_patch(&move->source, piece->span) ? HP_MODIFIED : HP_OK;
}

static bool can_grow_by(const struct piece *last, const struct piece *next)
{
	return last->span.end == next->span.start && hp_span_len(last->span) < MAX_CHUNK_SIZE &&
	       last->found.span.start == next->found.span.start;
}

void pieces_add(struct pieces *pieces, struct copies *copies, struct remote *remote,
		struct hp_move *move)
{
	struct piece empty = { .segment = identify(move), .side = SIDE_FOUND, .found_fd = -1 };

	*cli_append(pieces->items, pieces->count) = empty;
	hp_extents_foreach_page(page, &move->movable) {
		struct piece *last = &pieces->items[pieces->count - 1], next = empty;
		enum hp_reason reason;

		next.span = hp_span_page(page);
		reason = study(&next, copies, remote, move);
		if (reason)
			hp_move_note(move, reason);
		else if (can_grow_by(last, &next))
			last->span.end = next.span.end;
		else
			*cli_append(pieces->items, pieces->count) = next;
	}
}
