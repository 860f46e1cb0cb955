/* The thp backend: huge pages in the page cache, under the loader's own mapping. */
#include "libhp/base/sys.h"
#include "libhp/memory/thp.h"
#include "libhp/remap/backend.h"

/* A huge page needs one mapping, so an edge's read-only side has to merge with the code. */
static void protect_edges(const struct hp_move *move, bool as_code)
{
	const struct hp_segment *segment = &move->segment;

	for (size_t i = 0; i < segment->nr_parts; i++) {
		struct hp_part part =
			hp_part_clip(segment->parts[i], hp_extents_hull(&segment->pages));

		if (part.prot != segment->prot && hp_span_len(part.span))
			hp_sys(mprotect, part.span.start, hp_span_len(part.span),
			       as_code ? segment->prot | move->source.extra_prot : part.prot);
	}
}

static enum hp_reason collapse(struct hp_move *move, struct hp_span pages)
{
	enum hp_reason reason = HP_OK;
	int nr_failures = 0;

	/* The advice stays even if nothing collapses now: khugepaged may get to it. */
	if (hp_sys(madvise, pages.start, hp_span_len(pages), MADV_HUGEPAGE))
		return HP_THP_UNSUPPORTED;
	for (uintptr_t page = pages.start;
	     page < pages.end && nr_failures < HP_MAX_FAILURES_IN_A_ROW; page += HP_HUGE_SIZE) {
		enum hp_reason failure =
			hp_thp_has_run_out() ? HP_THP_SHORT : hp_thp_collapse(hp_span_page(page));

		nr_failures = failure ? nr_failures + 1 : 0;
		if (failure)
			reason = failure;
		else
			hp_move_note_done(move, hp_span_page(page));
	}
	return reason;
}

enum hp_reason hp_backend_thp(struct hp_move *move)
{
	struct hp_extents pages = move->segment.pages;
	/* MADV_COLLAPSE would ignore the administrator's choice. */
	enum hp_reason reason = hp_thp_check();

	if (reason)
		return reason;
	protect_edges(move, true);
	hp_extents_foreach(extent, &pages) {
		enum hp_reason failure = collapse(move, *extent);

		reason = failure ? failure : reason;
	}
	protect_edges(move, false);
	return reason;
}
