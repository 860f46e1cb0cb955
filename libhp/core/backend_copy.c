/* The copy backend: a private copy of a read-only segment on anonymous huge pages. */
#include "libhp/core/anon.h"
#include "libhp/core/backend.h"
#include "libhp/core/sys.h"

static long move_run(const struct hp_job *job, struct hp_span run, long copy)
{
	return hp_anon_move(copy + (run.start - job->segment->movable.start), run);
}

/* Moved pages leave holes in the copy, and other threads may have mapped something there since. */
static void unmap_leftovers(struct hp_span span, uintptr_t copy)
{
	uintptr_t from = span.start;
	struct hp_range moved;

	hp_ranges_foreach(moved, span) {
		if (moved.span.start > from)
			hp_sys(munmap, copy + (from - span.start), moved.span.start - from);
		from = moved.span.end;
	}
	if (span.end > from)
		hp_sys(munmap, copy + (from - span.start), span.end - from);
}

enum hp_reason hp_backend_copy(struct hp_job *job)
{
	struct hp_span span = job->segment->movable;
	size_t len = hp_span_len(span);
	uintptr_t copy = 0;
	enum hp_reason reason = hp_anon_map_huge(len, &copy);

	if (reason)
		return reason;
	if (hp_source_read(&job->source, span, (void *)copy)) {
		reason = HP_FILE_CHANGED;
	} else {
		__builtin___clear_cache((char *)copy, (char *)copy + len);
		if (hp_sys(mprotect, copy, len, job->segment->prot | job->source.extra_prot))
			reason = HP_REFUSED;
		else
			reason = hp_job_swap(job, (struct hp_range){ 0 }, move_run, (long)copy);
	}
	unmap_leftovers(span, copy);
	return reason;
}
