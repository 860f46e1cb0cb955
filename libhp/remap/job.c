#include "libhp/remap/job.h"

#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/headers/headers.h"
#include "libhp/memory/thp.h"
#include "libhp/plan/choice.h"
#include "libhp/profile/hot.h"
#include "libhp/undo/stale.h"

void hp_job_note(struct hp_job *job, enum hp_reason reason)
{
	if (reason)
		job->outcome.reasons |= HP_REASON_BIT(reason);
}

void hp_job_narrow(struct hp_job *job)
{
	const struct hp_source *source = &job->source;
	struct hp_contents contents = { 0 };
	struct hp_listed listed = hp_profile_find(job->settings->profile, source->object,
						  &source->notes, source->st.st_size);

	if (job->segment.nr_parts)
		hp_contents_read(source->file.fd, source->object, &job->segment, &contents);
	job->outcome.reasons |= hp_segment_narrow(job->settings, &contents, listed, &job->segment);
	if (job->segment.kind == HP_CODE && !listed.is_stale)
		job->samples = listed.file;
}

/* Whether the backend has finished the segment. One that fails half-way leaves the rest. */
static bool try_backend(struct hp_job *job, enum hp_backend backend, hp_backend_fn *run)
{
	struct hp_remap_outcome before = job->outcome;
	enum hp_reason reason;
	bool has_taken;

	job->backend = backend;
	job->movable = hp_segment_movable(&job->segment);
	reason = run(job);
	has_taken = job->outcome.huge_bytes > before.huge_bytes;
	/* Why it would not be shared matters only for a copy, or where a copy was refused. */
	if (!has_taken && reason != HP_SHORT_LIVED)
		job->outcome = before;
	if (has_taken && before.backend == HP_SMALL)
		job->outcome.backend = backend;
	hp_job_note(job, reason);
	return has_taken && (!reason || reason == HP_MODIFIED || !job->segment.pages.count);
}

void hp_job_try_backends(struct hp_job *job, hp_backend_fn *run)
{
	hp_reasons skipped = 0;
	hp_backends tried = 0;
	enum hp_backend backend;
	enum hp_reason no_thp;

	do {
		backend = hp_backend_choose(job->settings, &job->segment, tried, &skipped);
		tried |= HP_BACKEND_BIT(backend);
	} while (backend != HP_SMALL && !try_backend(job, backend, run));
	/* Aligning the file would not help on such a host, so do not advise it. */
	if (skipped & HP_REASON_BIT(HP_THP_UNALIGNED) && (no_thp = hp_thp_check()))
		skipped = (skipped & ~HP_REASON_BIT(HP_THP_UNALIGNED)) | HP_REASON_BIT(no_thp);
	job->outcome.reasons |= skipped;
}

/* The file's own name does not count, since a temporary file has a new one each time. */
uint64_t hp_job_segment_id(const struct hp_job *job)
{
	const struct hp_build_id *id = &job->source.notes.build_id;
	struct hp_hash name = { job->segment.index, hp_span_len(job->segment.bytes) };

	hp_hash_add(&name, job->source.st.st_size);
	hp_hash_bytes(&name, id->bytes, id->len);
	return job->settings->always_copies ? 0 : name.low | 1;
}

size_t hp_job_image_offset(const struct hp_job *job, uintptr_t addr)
{
	return job->tables.len + hp_extents_offset(&job->movable, addr);
}

static uintptr_t first_page(const struct hp_object *object)
{
	for (size_t i = 0; i < object->nr_phdr; i++)
		if (object->phdr[i].p_type == PT_LOAD)
			return hp_round_down(object->bias + object->phdr[i].p_vaddr,
					     object->page_size);
	return 0;
}

/* Anonymous BSS needs no entry: it is what it was before. */
static bool add_bss(const struct hp_job *job, struct hp_span run, struct hp_range how)
{
	const struct hp_segment *segment = &job->segment;

	how.span = run;
	how.prot = segment->prot;
	if (segment->nr_parts && segment->parts[0].span.end > run.start)
		how.span.start = segment->parts[0].span.end;
	return !how.on_pool || !hp_span_len(how.span) || hp_ranges_add(&how, job->is_locked);
}

static bool add_parts(const struct hp_job *job, struct hp_span run, struct hp_range how)
{
	const struct hp_source *source = &job->source;

	how.file_id = hp_file_id(&source->st);
	how.path = source->object->path ? hp_string_keep(source->object->path) : NULL;
	/* Without the path, discarded data could not get the file's bytes back. */
	if (source->object->path && !how.path)
		return false;
	how.image_base = run.start - hp_job_image_offset(job, run.start);
	for (size_t i = 0; i < job->segment.nr_parts; i++) {
		struct hp_part part = hp_part_clip(job->segment.parts[i], run);

		how.span = part.span;
		how.file_base = part.span.start - part.offset;
		how.prot = hp_source_prot(source, part);
		if (hp_span_len(part.span) && !hp_ranges_add(&how, job->is_locked))
			return false;
	}
	return true;
}

bool hp_job_begin_swap(const struct hp_job *job, struct hp_span run, struct hp_range how)
{
	if (job->backend == HP_SHM)
		return true;
	how.is_data = job->segment.kind == HP_DATA;
	if (job->can_unload)
		hp_range_set_header(&how, first_page(job->source.object));
	if (add_parts(job, run, how) && (!how.is_data || add_bss(job, run, how)))
		return true;
	hp_ranges_forget(run);
	return false;
}

void hp_job_end_swap(struct hp_job *job, struct hp_span run, struct hp_range how, bool is_done)
{
	if (is_done) {
		job->outcome.huge_bytes += hp_span_len(run);
		hp_extents_cut(&job->segment.pages, run);
	} else {
		hp_ranges_forget(run);
	}
	/* Pool pages never leave memory, so the kernel does not lock them. */
	if (job->is_locked && !(is_done && how.on_pool))
		hp_sys(mlock, run.start, hp_span_len(run));
}

enum hp_reason hp_job_swap(struct hp_job *job, struct hp_range how,
			   long (*swap)(const struct hp_job *job, struct hp_span run, long from),
			   long from)
{
	size_t all = job->outcome.huge_bytes + hp_extents_len(&job->movable);

	hp_extents_foreach(extent, &job->movable) {
		struct hp_span rest = *extent, run;

		while (hp_span_len(run = hp_source_next_unpatched(&job->source, &rest))) {
			bool is_done;

			/* Check again: a call that bypasses the hooks may have changed it since. */
			if (job->is_in_use && hp_source_check(&job->source, run))
				return HP_MAPPING_CHANGED;
			if (!hp_job_begin_swap(job, run, how))
				return HP_TABLE_FULL;
			is_done = swap(job, run, from) >= 0;
			if (!is_done)
				hp_source_map_back(&job->source, run);
			hp_job_end_swap(job, run, how, is_done);
			if (!is_done)
				return HP_REFUSED;
		}
	}
	return job->outcome.huge_bytes < all ? HP_MODIFIED : HP_OK;
}
