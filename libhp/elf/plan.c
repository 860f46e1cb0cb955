#include "libhp/elf/plan.h"

#include <sys/mman.h>

#include "libhp/base/lock.h"
#include "libhp/cache/cache.h"
#include "libhp/cache/proof.h"
#include "libhp/elf/scratch.h"
#include "libhp/headers/headers.h"
#include "libhp/headers/tables.h"
#include "libhp/memory/shm.h"
#include "libhp/memory/thp.h"

/* The backend that a plan counts pages for: the pool, or else shm; HP_SMALL without either. */
static enum hp_backend backend_to_plan(const struct hp_settings *settings, enum hp_kind kind)
{
	enum hp_backend backend =
		hp_settings_use(settings, HP_POOL) || kind == HP_DATA ? HP_POOL : HP_SHM;

	return hp_backend_next(settings, kind, ~HP_BACKEND_BIT(backend));
}

struct trial {
	enum hp_backend backend;
	bool works;
};

static void try_memory(void *context)
{
	struct trial *trial = context;
	uintptr_t page = 0;

	trial->works =
		!(trial->backend == HP_SHM ? hp_shm_check(false) : hp_thp_map(HP_HUGE_SIZE, &page));
	if (page)
		munmap((void *)page, HP_HUGE_SIZE);
}

static bool works(enum hp_backend backend, const char *path)
{
	struct trial trial = { backend, false };

	return backend == HP_THP ? hp_thp_works_like(path) :
				   hp_lock_run(try_memory, &trial) && trial.works;
}

/*
 * Only the backends before the pool matter. We assume that the pool works, since the plan is made
 * to size it. A plan for shm gives the most that shm can take, so it assumes that all others fail.
 */
static hp_backends find_failing(const struct hp_settings *settings, const char *path,
				enum hp_kind kind)
{
	hp_backends tried = 0, failing = 0;
	enum hp_backend backend;

	if (backend_to_plan(settings, kind) == HP_SHM)
		return ~HP_BACKEND_BIT(HP_SHM);
	while ((backend = hp_backend_next(settings, kind, tried)) != HP_POOL) {
		if (!works(backend, path))
			failing |= HP_BACKEND_BIT(backend);
		tried |= HP_BACKEND_BIT(backend);
	}
	return failing;
}

static struct hp_span shifted(struct hp_span span, uintptr_t bias)
{
	return (struct hp_span){ span.start + bias, span.end + bias };
}

void hp_plan_facts(const struct hp_settings *settings, const struct hp_elf *elf,
		   const struct hp_object *object, size_t index, struct hp_facts *facts)
{
	struct hp_segment segment;

	*facts = (struct hp_facts){ 0 };
	hp_segment_describe(object, index, settings->edges, &segment);
	/* With edges, even a small segment has a page at some addresses. */
	if ((!settings->edges && hp_span_len(segment.bytes) < HP_HUGE_SIZE) ||
	    backend_to_plan(settings, segment.kind) == HP_SMALL)
		return;
	hp_contents_read(elf->fd, object, &segment, &facts->contents);
	hp_notes_read(elf->fd, object, &facts->notes);
	facts->listed =
		hp_profile_find(settings->profile, object, &facts->notes, elf->stat.st_size);
	facts->failing = find_failing(settings, object->path ?: "/", segment.kind);
}

/* Whether the runtime would give pages of @segment to the planned backend; it keeps those. */
static bool reaches_backend(const struct hp_settings *settings, const struct hp_object *object,
			    struct hp_facts *facts, struct hp_segment *segment,
			    enum hp_reason *reason)
{
	enum hp_backend planned = backend_to_plan(settings, segment->kind);
	struct hp_contents *contents = &facts->contents;
	hp_reasons narrowed, skipped = 0;

	*reason = hp_segment_select(settings, object, segment);
	if (*reason || planned == HP_SMALL)
		return false;
	contents->code = shifted(contents->code, object->bias);
	for (size_t i = 0; i < contents->nr_payloads; i++)
		contents->payloads[i] = shifted(contents->payloads[i], object->bias);
	narrowed = hp_segment_narrow(settings, contents, facts->listed, segment);
	if (!segment->pages.count) {
		*reason = hp_reason_first(narrowed);
		return false;
	}
	if (hp_backend_choose(settings, segment, facts->failing, &skipped) == planned)
		return true;
	*reason = hp_reason_first(skipped & ~HP_REASON_BIT(HP_THP_UNALIGNED));
	return false;
}

enum hp_reason hp_plan_pages(const struct hp_settings *settings, const struct hp_object *object,
			     size_t index, struct hp_facts facts, struct hp_segment *segment)
{
	enum hp_reason reason;

	hp_segment_describe(object, index, settings->edges, segment);
	if (reaches_backend(settings, object, &facts, segment, &reason))
		segment->pages = hp_segment_movable(segment);
	else
		segment->pages.count = 0;
	return reason;
}

static size_t count_pages(const struct hp_settings *settings, const struct hp_object *object,
			  size_t index, const struct hp_facts *facts, enum hp_reason *reason)
{
	struct hp_segment segment;

	*reason = hp_plan_pages(settings, object, index, *facts, &segment);
	return hp_extents_nr_pages(&segment.pages);
}

static size_t count_table_pages(const struct hp_settings *settings, const struct hp_elf *elf,
				const struct hp_object *object, size_t index,
				const struct hp_facts *facts)
{
	struct hp_segment segment;
	struct hp_tables tables;

	hp_plan_pages(settings, object, index, *facts, &segment);
	hp_tables_find(elf->fd, elf->stat.st_size, &segment.pages, &tables);
	return tables.len / HP_HUGE_SIZE;
}

static enum hp_reason why_not_shared(const struct hp_elf *elf, const struct hp_notes *notes,
				     enum hp_forecast forecast)
{
	struct hp_hash name;

	if (forecast == HP_OFFSET_VARIES)
		return HP_RANDOM_PHASE;
	if (!hp_proof_identify(elf->fd, &elf->stat, notes, &name) ||
	    !hp_proof_is_possible(elf->fd, &elf->stat))
		return HP_UNPROVEN_FILE;
	return HP_OK;
}

bool hp_plan_segment(const struct hp_settings *settings, const struct hp_elf *elf,
		     const struct hp_object *object, size_t index, enum hp_forecast forecast,
		     struct hp_segment_plan *plan)
{
	const struct hp_segment *segment = &plan->segment;
	struct hp_object placed = *object;
	struct hp_facts facts;
	bool may_share;

	if (!hp_segment_describe(object, index, settings->edges, &plan->segment))
		return false;
	placed.bias = 0;
	hp_plan_facts(settings, elf, &placed, index, &facts);
	plan->nr_pages = count_pages(settings, object, index, &facts, &plan->reason);
	plan->is_exact = true;
	for (; forecast != HP_OFFSET_KNOWN && placed.bias < HP_HUGE_SIZE;
	     placed.bias += object->page_size) {
		enum hp_reason reason;
		size_t nr_pages = count_pages(settings, &placed, index, &facts, &reason);

		plan->is_exact &= nr_pages == plan->nr_pages;
		if (nr_pages > plan->nr_pages)
			plan->nr_pages = nr_pages;
	}
	plan->backend = plan->nr_pages ? backend_to_plan(settings, segment->kind) : HP_SMALL;
	may_share = plan->nr_pages && segment->kind != HP_DATA &&
		    (settings->job.leader || hp_cache_is_wanted(settings, plan->backend));
	if (plan->nr_pages)
		plan->reason = may_share ? why_not_shared(elf, &facts.notes, forecast) : HP_OK;
	plan->is_shared = may_share && !plan->reason;
	if (plan->is_shared && settings->symbols && segment->kind == HP_CODE)
		plan->nr_pages += count_table_pages(settings, elf, object, index, &facts);
	plan->is_stale = plan->nr_pages && facts.listed.is_stale && segment->kind == HP_CODE;
	return true;
}
