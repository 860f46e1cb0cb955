#include "hugepagectl/bench/live/member.h"

#include <stdlib.h>

#include "hugepagectl/attach/attach.h"
#include "hugepagectl/attach/common/objects.h"
#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/attach/remote/chunks.h"
#include "libhp/base/sys.h"
#include "libhp/plan/choice.h"
#include "libhp/remap/backend.h"

/* A fault in a file maps the pages in so many bytes around it. */
#define FAULT_AROUND_BYTES 65536

/* The switch of one segment. */
struct step {
	struct switching *switching;
	struct remote *remote;
	const struct loaded *loaded;
	struct hp_move move;
	struct piece *first, *end;
};

/* What a piece is mapped from. */
struct target {
	int fd;
	bool is_file;
	uint64_t offset; /* in an image */
	int flags, advice;
};

static struct target target_of(struct step *step, const struct piece *piece)
{
	const struct hp_mapping *found = &piece->found;
	enum side side = step->switching->side;
	int file = step->loaded->elf.fd;

	if (side == SIDE_SMALL)
		return (struct target){ file, true, .advice = MADV_NOHUGEPAGE };
	if (side == SIDE_FOUND && piece->was_on_file)
		return (struct target){ file, true,
					.advice = found->is_advised ? MADV_HUGEPAGE : 0 };
	if (side == SIDE_FOUND && piece->found_fd >= 0)
		return (struct target){ piece->found_fd, false,
					found->offset + (piece->span.start - found->span.start),
					hp_image_flags(found->is_hugetlb ? HP_POOL : HP_SHM),
					found->is_hugetlb ? MADV_DONTDUMP : 0 };
	return (struct target){ copies_get(&step->switching->copies, step->remote, &step->move),
				false, hp_move_image_offset(&step->move, piece->span.start),
				hp_image_flags(HP_SHM), 0 };
}

/* HP_OK when the piece is on one of its three sides, and nobody has written to it. */
static enum hp_reason check(struct step *step, const struct piece *piece)
{
	struct hp_mapping now = swap_mapping_now(step->remote, piece->span.start), ours = now;
	struct hp_move *move = &step->move;

	ours.span = piece->span;
	ours.offset = hp_move_image_offset(move, piece->span.start);
	ours.prot = move->segment.prot;
	if (!(copies_are_behind(&step->switching->copies, &now) &&
	      swap_is_same(&now, &ours, piece->span)) &&
	    !(!piece->was_on_file && swap_is_same(&now, &piece->found, piece->span)) &&
	    hp_source_check(&move->source, piece->span))
		return HP_MAPPING_CHANGED;
	return swap_finds_patch(&move->source, piece->span) ? HP_MODIFIED : HP_OK;
}

static enum hp_reason map_target(const struct hp_move *move, struct injector *injector,
				 struct hp_span span, struct target target, long remote_fd)
{
	enum hp_reason reason = HP_OK;

	if (!target.is_file)
		return swap_map(injector, span,
				(struct map_request){ remote_fd, target.offset,
						      move->segment.prot | move->source.extra_prot,
						      target.flags });
	for (size_t i = 0; i < move->segment.nr_parts && !reason; i++) {
		struct hp_part part = hp_part_clip(move->segment.parts[i], span);

		if (hp_span_len(part.span))
			reason = swap_map_part(injector, &move->source, part, remote_fd);
	}
	return reason;
}

/* A piece that the program has changed is its own from then on. */
static void swap_piece(void *context, struct injector *injector, struct hp_span span,
		       long remote_fd)
{
	struct step *step = context;
	struct piece *piece = step->first;
	struct target target;
	enum hp_reason reason;

	while (piece->span.start != span.start)
		piece++;
	target = target_of(step, piece);
	reason = check(step, piece);
	if (reason) {
		piece->span.end = piece->span.start;
	} else if ((reason = map_target(&step->move, injector, span, target, remote_fd))) {
		piece->side = SIDE_UNKNOWN;
		swap_fill_holes(injector, &step->move.source, span);
	} else {
		piece->side = step->switching->side;
		if (target.advice)
			inject_if_allowed(injector, madvise, span.start, hp_span_len(span),
					  target.advice);
		swap_keep_lock(injector, step->loaded, span);
	}
	hp_move_note(&step->move, reason);
}

/* Otherwise the job would pay for these faults in its turn, and small pages would look slower. */
static void fault_in(const struct remote *remote, const struct chunks *chunks)
{
	for (const struct hp_span *each = chunks->items; each < chunks->items + chunks->count;
	     each++)
		for (uintptr_t at = each->start; at < each->end; at += FAULT_AROUND_BYTES)
			remote_read(remote, at, &(char){ 0 }, 1);
}

static bool must_move(const struct step *step, const struct piece *piece)
{
	return hp_span_len(piece->span) && piece->side != step->switching->side;
}

/* Moves the pieces from @first on that have the same descriptor as it has. */
static enum refusal move_from(struct step *step, const struct piece *first)
{
	struct target target = target_of(step, first);
	struct chunk_work work = { .fd = target.fd, .run = swap_piece, .context = step };
	enum refusal refusal = REFUSAL_NONE;

	if (target.fd < 0)
		return refusal;
	if (!step->remote->nr_pauses && (refusal = chunks_check_process(step->remote)))
		return refusal;
	for (const struct piece *each = first; each < step->end; each++)
		if (must_move(step, each) && target_of(step, each).fd == target.fd)
			chunks_add(&work.chunks, each->span, MAX_CHUNK_SIZE);
	refusal = chunks_run(step->remote, &work);
	if (target.is_file && (step->switching->side == SIDE_SMALL || first->found.huge_bytes))
		fault_in(step->remote, &work.chunks);
	free(work.chunks.items);
	return refusal;
}

static enum refusal move_pieces(struct step *step)
{
	enum refusal refusal = REFUSAL_NONE;
	bool is_locked = loaded_is_locked(step->remote, step->loaded);

	/* Also when nothing has to move, or the copy would count as unused. */
	if (step->switching->side == SIDE_HUGE)
		copies_get(&step->switching->copies, step->remote, &step->move);
	hp_move_note(&step->move, is_locked ? HP_FILE_LOCKED : HP_OK);
	for (const struct piece *each = step->first; each < step->end; each++) {
		if (must_move(step, each) && !refusal && !is_locked)
			refusal = move_from(step, each);
		step->switching->is_incomplete |= must_move(step, each);
	}
	return refusal;
}

/* The pause that changes nothing comes first, so that no memory is spent on a process that refuses.
 */
static enum refusal take_segment(struct step *step, struct pieces *pieces)
{
	struct switching *switching = step->switching;
	struct remote *remote = step->remote;
	enum hp_reason reason = attach_check_switches(remote, HP_SHM);
	enum refusal refusal =
		reason || remote->nr_pauses ? REFUSAL_NONE : chunks_check_process(remote);

	hp_move_note(&step->move, reason);
	if (reason || refusal || !swap_can_map(step->loaded->elf.fd, step->move.segment.prot) ||
	    copies_get(&switching->copies, remote, &step->move) < 0)
		return refusal;
	mappings_free(&remote->mappings);
	mappings_read_huge(remote->pid, &remote->mappings);
	pieces_add(pieces, &switching->copies, remote, &step->move);
	switching->nr_segments++;
	return refusal;
}

static enum refusal switch_segment(struct step *step, struct pieces *pieces)
{
	struct hp_move *move = &step->move;
	size_t first = pieces_find(pieces, move);
	enum refusal refusal = REFUSAL_NONE;

	move->movable = hp_segment_movable(&move->segment);
	if (!move->movable.count || !step->loaded->is_ready)
		return refusal;
	move->backend =
		hp_backend_choose(move->settings, &move->segment, 0, &move->outcome.reasons);
	if (move->backend != HP_SHM)
		return refusal;
	if (first == pieces->count && step->switching->side == SIDE_HUGE &&
	    !loaded_is_locked(step->remote, step->loaded))
		refusal = take_segment(step, pieces);
	if (first == pieces->count)
		return refusal;
	step->first = step->end = &pieces->items[first];
	while (step->end < pieces->items + pieces->count &&
	       step->end->segment == step->first->segment)
		step->end++;
	return move_pieces(step);
}

static enum refusal switch_object(struct step *step, struct pieces *pieces)
{
	const struct loaded *loaded = step->loaded;
	enum refusal refusal = REFUSAL_NONE;
	struct hp_segment segment;

	if (loaded->reason)
		step->switching->reasons |= HP_REASON_BIT(loaded->reason);
	for (size_t i = 0; !loaded->reason && !refusal && i < loaded->object.nr_phdr; i++) {
		if (!loaded_start_move(step->remote, loaded, i, &segment, &step->move))
			continue;
		/* What a profile or a limit leaves out is no failure of ours. */
		step->move.outcome.reasons = 0;
		refusal = switch_segment(step, pieces);
		step->switching->reasons |= step->move.outcome.reasons;
	}
	return refusal;
}

enum refusal member_switch(struct member *member, struct switching *switching)
{
	struct remote remote;
	struct step step = { switching, &remote, .move.settings = &switching->settings };
	enum refusal refusal = remote_open(&remote, member->pid);
	struct objects objects;

	remote.max_pause = switching->max_pause;
	remote.waits = member->waits;
	objects_find(&remote, &objects);
	for (size_t i = 0; i < objects.count && !refusal; i++) {
		step.loaded = &objects.items[i];
		refusal = switch_object(&step, &member->pieces);
	}
	objects_free(&objects);
	member->has_switched |= !refusal && remote.nr_pauses;
	member->waits = remote.waits;
	remote.waits = (struct waits){ 0 };
	remote_close(&remote);
	return refusal;
}
