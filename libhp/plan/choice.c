#include "libhp/plan/choice.h"

#include <sys/mman.h>

enum hp_backend hp_backend_next(const struct hp_settings *settings, enum hp_kind kind,
				hp_backends failing)
{
	/* Writable segments do not follow the user's list: the page cache cannot hold them. */
	static const enum hp_backend for_data[] = { HP_POOL, HP_COPY };
	const enum hp_backend *each = settings->backends, *end = each + settings->nr_backends;

	if (kind == HP_DATA) {
		/* No budget could count those pages, since they belong to no file. */
		each = for_data + (!settings->data_on_pool || settings->has_budget);
		end = for_data + HP_ARRAY_SIZE(for_data);
	}
	while (each < end && failing & HP_BACKEND_BIT(*each))
		each++;
	return each < end ? *each : HP_SMALL;
}

/* A huge page of the page cache starts at a multiple of 2 MiB both in the file and in memory. */
bool hp_segment_suits_thp(const struct hp_segment *segment)
{
	for (const struct hp_part *part = segment->parts; part < segment->parts + segment->nr_parts;
	     part++)
		if (part->prot == segment->prot && (part->span.start - part->offset) % HP_HUGE_SIZE)
			return false;
	return true;
}

static enum hp_reason check(enum hp_backend backend, const struct hp_segment *segment)
{
	if (backend == HP_THP)
		return hp_segment_suits_thp(segment) ? HP_OK : HP_THP_UNALIGNED;
	/* The other backends take pages away from the file. */
	if (!hp_segment_movable(segment).count)
		return HP_HEADER_PAGE;
	if (!(segment->prot & PROT_READ))
		return HP_EXEC_ONLY;
	return segment->prot & PROT_WRITE && segment->prot & PROT_EXEC ? HP_WRITABLE_CODE : HP_OK;
}

enum hp_backend hp_backend_choose(const struct hp_settings *settings,
				  const struct hp_segment *segment, hp_backends failing,
				  hp_reasons *reasons)
{
	enum hp_backend backend;
	enum hp_reason reason;

	while ((backend = hp_backend_next(settings, segment->kind, failing)) != HP_SMALL &&
	       (reason = check(backend, segment))) {
		*reasons |= HP_REASON_BIT(reason);
		failing |= HP_BACKEND_BIT(backend);
	}
	return backend;
}
