#include "hugepagectl/bench/live/member.h"

#include "hugepagectl/attach/attach.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/anon.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"
#include "libhp/memory/thp.h"
#include "libhp/plan/choice.h"
#include "libhp/remap/backend.h"

/* A fault in a file maps the pages in so many bytes around it. */
#define FAULT_AROUND_BYTES 65536
#define MAX_TRIES 10 /* of one pause; there is another chance at the next turn */

/* The switch of one member, and in that of one segment. */
struct step {
	struct member *member;
	struct switching *switching;
	enum refusal refusal;
	struct hp_move move;
	struct swaps swaps;
	uint64_t segment; /* as in its pieces */
};

/* Fills in the way back. An image on the pool must be opened for that. */
static enum hp_reason study(struct step *step, const struct hp_mapping *found, struct swap *back)
{
	struct copies *copies = &step->switching->copies;
	enum hp_backend backend = hp_cache_origin(found->path).backend;
	enum hp_reason reason;

	back->fd = SWAP_FILE;
	back->advice = found->is_advised ? MADV_HUGEPAGE : 0;
	/* It was forked by a process that we have switched, and that has ended since. */
	if (copies_are_behind(copies, found))
		return HP_OK;
	if (backend == HP_SMALL || found->prot != step->move.segment.prot)
		return swap_verify(&step->swaps, back);
	back->seen = *found;
	reason = swap_verify(&step->swaps, back);
	back->fd = reason ? -1 : copies_hold(copies, step->swaps.remote, found);
	back->flags = hp_image_flags(backend);
	back->advice = found->is_hugetlb ? MADV_DONTDUMP : 0;
	back->offset = found->offset + (back->span.start - found->span.start);
	return reason || back->fd >= 0 || backend == HP_SHM ? reason : HP_ALREADY;
}

/* The runtime's own test of whether thp can work, on a mapping of ours. It changes nothing. */
static bool suits_thp(const struct hp_move *move)
{
	long addr = hp_map_aligned(HP_HUGE_SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE,
				   move->source.file.fd, 0);
	bool suits = addr >= 0 && hp_segment_suits_thp(&move->segment) && hp_thp_can_collapse(addr);

	if (addr >= 0)
		hp_sys(munmap, addr, HP_HUGE_SIZE);
	return suits;
}

/* `run` makes one copy for the whole job, and none where thp works. */
static void count_memory(struct switching *switching, const struct hp_move *move)
{
	const struct stat *file = &move->source.st;

	if (!(*map_at(&switching->seen, "%ju %ju %zu", (uintmax_t)file->st_dev,
		      (uintmax_t)file->st_ino, (size_t)move->segment.index))++ &&
	    !(switching->run_has_thp && suits_thp(move)))
		switching->run_bytes += hp_extents_len(&move->movable);
}

/* Adds a piece for each page. The first pause comes before any memory is spent on the process. */
static void take_segment(struct step *step)
{
	struct remote *remote = step->swaps.remote;
	enum hp_reason reason = attach_check_switches(remote, HP_SHM);
	struct member *member = step->member;

	hp_move_note(&step->move, reason);
	if (reason)
		return;
	count_memory(step->switching, &step->move);
	if ((step->refusal = swaps_check_process(remote)) ||
	    !swap_can_map(step->move.source.file.fd, step->move.segment.prot) ||
	    copies_get(&step->switching->copies, remote, &step->move) < 0)
		return;
	mappings_free(&remote->mappings);
	mappings_read_huge(remote->pid, &remote->mappings);
	hp_extents_foreach_page(page, &step->move.movable) {
		const struct hp_mapping *found = mappings_at(&remote->mappings, page);
		struct piece piece = { step->segment, SIDE_FOUND, { .span = hp_span_page(page) } };

		reason = found ? study(step, found, &piece.back) : HP_MAPPING_CHANGED;
		hp_move_note(&step->move, reason);
		piece.back.span.end = reason ? page : piece.back.span.end;
		if (found && !mapping_may_be_moved(found))
			piece.side = SIDE_PLAIN;
		*cli_append(member->pieces, member->nr_pieces) = piece;
	}
	step->switching->nr_segments++;
}

static enum side side_for(const struct piece *piece, enum side wanted)
{
	return wanted == SIDE_FOUND && piece->back.fd == SWAP_FILE ? SIDE_PLAIN : wanted;
}

static bool is_on(const struct piece *piece, enum side wanted)
{
	return !hp_span_len(piece->back.span) || piece->side == side_for(piece, wanted);
}

bool member_is_on(const struct member *member, enum side side)
{
	for (size_t i = 0; i < member->nr_pieces; i++)
		if (!is_on(&member->pieces[i], side))
			return false;
	return true;
}

/* From whichever of its three sides the piece is on, to the one that is wanted. */
static struct swap swap_for(struct step *step, const struct piece *piece)
{
	const struct hp_mapping *now =
		mappings_at(&step->swaps.remote->mappings, piece->back.span.start);
	struct copies *copies = &step->switching->copies;
	enum side side = side_for(piece, step->switching->side);
	size_t offset = hp_move_image_offset(&step->move, piece->back.span.start);
	struct swap swap = piece->back;

	if (side == SIDE_PLAIN && swap.fd != SWAP_FILE)
		swap = (struct swap){ swap.span, .fd = SWAP_FILE };
	else if (side == SIDE_HUGE || swap.fd == -1)
		swap = (struct swap){ swap.span,
				      .fd = copies_get(copies, step->swaps.remote, &step->move),
				      .flags = hp_image_flags(HP_SHM), .offset = offset };
	swap.seen = now && now->inode == piece->back.seen.inode &&
				    now->device == piece->back.seen.device ?
			    piece->back.seen :
			    (struct hp_mapping){ 0 };
	if (now && copies_are_behind(copies, now)) {
		swap.seen = *now;
		swap.seen.offset = offset - (swap.span.start - now->span.start);
		swap.seen.prot = step->move.segment.prot;
	}
	return swap;
}

static bool must_move(const struct step *step, const struct piece *piece)
{
	return piece->segment == step->segment && !is_on(piece, step->switching->side);
}

static void note_swap(struct step *step, struct piece *piece, const struct swap *swap)
{
	hp_move_note(&step->move, swap->reason);
	if (swap->is_tried)
		piece->side = swap->reason ? SIDE_UNKNOWN : side_for(piece, step->switching->side);
	else if (swap->reason)
		piece->back.span.end = swap->span.start;
	step->switching->is_incomplete |= must_move(step, piece);
	/* Otherwise the job would pay for these faults in its turn, and the file would look slower.
	 */
	if (swap->fd == SWAP_FILE && swap->is_tried)
		for (uintptr_t at = swap->span.start; at < swap->span.end; at += FAULT_AROUND_BYTES)
			remote_read(step->swaps.remote, at, &(char){ 0 }, 1);
}

static void switch_segment(struct step *step)
{
	struct member *member = step->member;
	struct swaps *swaps = &step->swaps;
	bool is_locked = loaded_is_locked(swaps->remote, swaps->loaded), is_known = false;

	for (size_t i = 0; i < member->nr_pieces; i++)
		is_known |= member->pieces[i].segment == step->segment;
	/* Also when nothing has to move, or the copy would count as unused. */
	if (step->switching->side == SIDE_HUGE && is_known)
		copies_get(&step->switching->copies, swaps->remote, &step->move);
	else if (step->switching->side == SIDE_HUGE && !is_locked)
		take_segment(step);
	hp_move_note(&step->move, is_locked && is_known ? HP_FILE_LOCKED : HP_OK);
	swaps->count = 0;
	for (size_t i = 0; i < member->nr_pieces; i++)
		if (must_move(step, &member->pieces[i]))
			*cli_append(swaps->items, swaps->count) =
				swap_for(step, &member->pieces[i]);
	if (!is_locked && !step->refusal)
		step->refusal = swaps_run(swaps);
	for (size_t i = 0, nr_noted = 0; nr_noted < swaps->count; i++)
		if (must_move(step, &member->pieces[i]))
			note_swap(step, &member->pieces[i], &swaps->items[nr_noted++]);
}

static void switch_object(struct step *step, const struct loaded *loaded)
{
	struct hp_move *move = &step->move;
	struct hp_segment segment;

	step->swaps.loaded = loaded;
	step->switching->reasons |= loaded->reason ? HP_REASON_BIT(loaded->reason) : 0;
	for (size_t i = 0; loaded->is_ready && !step->refusal && i < loaded->object.nr_phdr; i++) {
		struct hp_hash id = { loaded->elf.stat.st_dev, loaded->elf.stat.st_ino };

		if (!loaded_start_move(step->swaps.remote, loaded, i, &segment, move)) {
			step->switching->has_unselected |=
				loaded->object.phdr[i].p_flags & PF_X &&
				hp_segment_describe(&loaded->object, i, false, &segment) &&
				segment.pages.count;
			continue;
		}
		hp_hash_add(&id, segment.bytes.start);
		step->segment = id.low;
		/* What a profile or a limit leaves out is no failure of ours. */
		move->outcome.reasons = 0;
		move->movable = hp_segment_movable(&move->segment);
		move->backend = HP_SHM;
		if (move->movable.count && hp_backend_choose(move->settings, &move->segment, 0,
							     &move->outcome.reasons) == HP_SHM)
			switch_segment(step);
		step->switching->reasons |= move->outcome.reasons;
	}
}

enum refusal member_switch(struct member *member, struct switching *switching)
{
	struct remote remote;
	struct step step = { member, switching, remote_open(&remote, member->pid),
			     .move.settings = &switching->settings,
			     .swaps = { &remote, .source = &step.move.source } };
	struct objects objects;

	remote.max_pause = switching->max_pause;
	remote.max_tries = switching->side == SIDE_FOUND ? remote.max_tries : MAX_TRIES;
	remote.waits = member->waits;
	remote.gadgets = member->gadgets;
	objects_find(&remote, &objects);
	for (size_t i = 0; i < objects.count && !step.refusal; i++)
		switch_object(&step, &objects.items[i]);
	objects_free(&objects);
	free(step.swaps.items);
	member->has_switched |= !step.refusal && remote.nr_pauses;
	member->gadgets = remote.gadgets;
	member->waits = remote.waits;
	remote.waits = (struct waits){ 0 };
	remote_close(&remote);
	return step.refusal;
}
