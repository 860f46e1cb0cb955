#include "libhp/undo/restore.h"

#include "libhp/base/lock.h"
#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/undo/replace.h"

/*
 * A pool page can only be replaced as a whole, but an edge (libhp/plan/segment.h) needs two file
 * mappings. So it first becomes a copy on small pages.
 */
static void split_edge(uintptr_t border, int prot)
{
	struct hp_piece page = { hp_span_page(hp_round_down(border, HP_HUGE_SIZE)),
				 .prot = prot | PROT_EXEC };

	if (border % HP_HUGE_SIZE && hp_is_on_pool(border) && !hp_replace_with_memfd(page))
		hp_replace_with_anonymous(page);
}

/* Without a descriptor, the range stays, and is treated like data from then on. */
static void put_back_whole(struct hp_range *range, struct hp_piece piece, void *fd)
{
	if (hp_replace_with_file(range, piece, *(int *)fd) || hp_replace_with_memfd(piece)) {
		hp_range_forget(range);
	} else if (!range->on_pool || hp_replace_with_anonymous(piece)) {
		hp_sys(mprotect, piece.span.start, hp_span_len(piece.span), piece.prot);
		range->on_pool = false;
		range->goes_by_page = true;
	}
}

/* A hook takes no lock for pages that are not in the table, so each range is forgotten last. */
static void restore_segment(const struct hp_range *any)
{
	struct hp_file file = hp_original_open(any);
	uintptr_t segment = any->segment;

	hp_ranges_foreach(range, HP_EVERYWHERE) {
		if (range->segment == segment && range->on_pool) {
			split_edge(range->span.start, range->prot);
			split_edge(range->span.end, range->prot);
		}
	}
	hp_ranges_foreach(range, HP_EVERYWHERE)
		if (range->segment == segment && !range->goes_by_page)
			hp_pieces_visit(range, HP_EVERYWHERE, put_back_whole, &file.fd);
	hp_file_close(file);
}

static void make_anonymous(struct hp_range *range, struct hp_piece piece, void *context)
{
	(void)context;
	range->on_pool |= !hp_replace_with_anonymous(piece);
}

/* A write between copying and replacing would be lost. If one is possible, the pages stay. */
static void take_data_off_pool(struct hp_range *range)
{
	if (!range->on_pool || !hp_proc_has_no_other_writer())
		return;
	range->on_pool = false;
	hp_pieces_visit(range, HP_EVERYWHERE, make_anonymous, NULL);
}

static void put_back_piece(struct hp_range *range, struct hp_piece piece, void *fd)
{
	if (hp_replace_with_file(range, piece, *(int *)fd))
		hp_range_give_up(range, piece.span);
}

/* BSS was anonymous before the remap too, so it has nothing to go back to. */
static struct hp_span file_part(const struct hp_range *range, struct hp_span span)
{
	return hp_span_common(span, (struct hp_span){ 0, range->file_end });
}

/* This makes no system call. */
static void note_call(struct hp_range *range, struct hp_span span, enum hp_intent intent)
{
	if (intent == HP_TO_CHANGE)
		range->is_changed = true;
	/* The kernel will refuse to remove a part of a pool page. */
	else if (intent != HP_TO_DISCARD)
		hp_range_give_up(range, range->on_pool ? hp_span_interior(span) : span);
}

static bool needs_file(enum hp_intent intent)
{
	return intent == HP_TO_DISCARD || intent == HP_TO_MOVE;
}

static void restore_pages(struct hp_range *range, struct hp_span span, enum hp_intent intent)
{
	take_data_off_pool(range);
	if (needs_file(intent) && hp_span_len(hp_range_first_kept(range, file_part(range, span)))) {
		struct hp_file file = hp_original_open(range);

		hp_pieces_visit(range, file_part(range, span), put_back_piece, &file.fd);
		hp_file_close(file);
	}
	note_call(range, span, intent);
}

/* An anonymous copy of data takes most calls as it is. */
static bool needs_work(struct hp_span span, enum hp_intent intent)
{
	if (needs_file(intent) || hp_ranges_is_claimed(span))
		return true;
	hp_ranges_foreach(range, span)
		if (range->on_pool || !range->goes_by_page)
			return true;
	return false;
}

struct request {
	struct hp_span span, first_kept;
	enum hp_intent intent;
	bool on_pool;
};

static void restore(void *context)
{
	struct request *request = context;
	struct hp_span kept;

	/* A claim that is still there was inherited through fork(), and nobody will end it. */
	hp_ranges_claim((struct hp_span){ 0 });
	hp_ranges_foreach(range, request->span) {
		if (!hp_range_is_live(range))
			continue;
		if (!range->goes_by_page)
			restore_segment(range);
		if (range->goes_by_page)
			restore_pages(range, request->span, request->intent);
		kept = hp_range_first_kept(range, file_part(range, request->span));
		if (hp_span_len(kept) && kept.start < request->first_kept.start) {
			request->first_kept = kept;
			request->on_pool = range->on_pool;
		}
	}
}

struct hp_span hp_restore(struct hp_span span, enum hp_intent intent, bool *on_pool)
{
	struct request request = { span, { span.end, span.end }, intent, false };

	if (needs_work(span, intent))
		hp_lock_run(restore, &request);
	else
		hp_ranges_foreach(range, span)
			note_call(range, span, intent);
	if (on_pool)
		*on_pool = request.on_pool;
	return request.first_kept;
}

/* On the pool, the read-only side of an edge is executable. */
bool hp_restore_has_protection(struct hp_span span, int prot)
{
	hp_ranges_foreach(range, span)
		if (range->prot != prot || range->is_changed ||
		    (range->on_pool && prot == PROT_READ))
			return false;
	return hp_ranges_next(NULL, span);
}

static void find_original(void *context)
{
	struct hp_file_place *place = context;
	struct hp_range found = { 0 };
	struct stat st;

	if (!hp_sys_fstat(place->file.fd, &st) && (size_t)st.st_blksize == HP_HUGE_SIZE)
		hp_ranges_foreach(range, HP_EVERYWHERE)
			if (range->image_id == hp_inode_id(&st) &&
			    (!found.image_id ||
			     hp_span_has(range->span, range->image_base + place->offset)))
				found = *range;
	place->offset += found.image_base - found.file_base;
	place->file = hp_original_open(&found);
}

struct hp_file_place hp_restore_open_original(int fd, uint64_t offset)
{
	struct hp_file_place place = { { fd, true }, offset };

	hp_lock_run(find_original, &place);
	return place;
}
