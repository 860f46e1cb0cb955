/* The thp backend: huge pages in the page cache, under the loader's own mapping. */
#include "libhp/base/anon.h"
#include "libhp/base/sys.h"
#include "libhp/remap/backend.h"

/* A failure can cost as much as a success, and would cost it again at every start. */
#define MAX_FAILURES_IN_A_ROW 3

static bool is_congruent(struct hp_part part)
{
	return (part.span.start - part.offset) % HP_HUGE_SIZE == 0;
}

/* A huge page needs one mapping, so an edge's read-only side has to merge with the code. */
static void protect_edges(const struct hp_job *job, bool as_code)
{
	const struct hp_segment *segment = job->segment;

	for (size_t i = 0; i < segment->nr_parts; i++) {
		struct hp_part part =
			hp_part_clip(segment->parts[i], hp_extents_hull(&segment->pages));

		if (part.prot != segment->prot && hp_span_len(part.span))
			hp_sys(mprotect, part.span.start, hp_span_len(part.span),
			       as_code ? segment->prot | job->source.extra_prot : part.prot);
	}
}

/* MADV_COLLAPSE succeeds only when every page ends up mapped huge, which is the proof. */
static enum hp_reason collapse(struct hp_job *job, struct hp_span pages)
{
	enum hp_reason reason = HP_OK;
	int nr_failures = 0;

	/* The advice stays even if nothing collapses now: khugepaged may get to it. */
	if (hp_sys(madvise, pages.start, hp_span_len(pages), MADV_HUGEPAGE))
		return HP_THP_UNSUPPORTED;
	for (uintptr_t page = pages.start; page < pages.end && nr_failures < MAX_FAILURES_IN_A_ROW;
	     page += HP_HUGE_SIZE) {
		long err = hp_sys(madvise, page, HP_HUGE_SIZE, MADV_COLLAPSE);

		if (err == -EAGAIN)
			err = hp_sys(madvise, page, HP_HUGE_SIZE, MADV_COLLAPSE);
		nr_failures = err ? nr_failures + 1 : 0;
		if (!err)
			job->outcome.huge_bytes += HP_HUGE_SIZE;
		else
			reason = err == -EINVAL ? HP_THP_UNSUPPORTED : HP_THP_SHORT;
	}
	return reason;
}

enum hp_reason hp_backend_thp(struct hp_job *job)
{
	const struct hp_segment *segment = job->segment;
	enum hp_reason reason = HP_OK;

	/* MADV_COLLAPSE would ignore the administrator's choice. */
	if (hp_thp_is_off())
		return HP_THP_OFF;
	if (!hp_thp_is_2mib())
		return HP_THP_UNSUPPORTED;
	for (size_t i = 0; i < segment->nr_parts; i++)
		if (segment->parts[i].prot == segment->prot && !is_congruent(segment->parts[i]))
			return HP_THP_UNALIGNED;

	protect_edges(job, true);
	hp_extents_foreach(extent, &segment->pages) {
		enum hp_reason failure = collapse(job, *extent);

		reason = failure ? failure : reason;
	}
	if (!job->outcome.huge_bytes)
		protect_edges(job, false);
	return reason;
}
