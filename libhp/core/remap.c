#include "libhp/core/remap.h"

#include "libhp/core/backend.h"
#include "libhp/core/proc.h"
#include "libhp/core/sys.h"

/* Why no backend may take the pages away from the file, or HP_OK. */
static enum hp_reason check_movable(struct hp_job *job)
{
	enum hp_reason reason = hp_plan_check_movable(job->segment);

	if (reason)
		return reason;
	if (!hp_ranges_have_room(HP_MAX_PARTS))
		return HP_TABLE_FULL;
	return job->source_error;
}

static enum hp_reason run_backend(struct hp_job *job, enum hp_backend backend)
{
	enum hp_reason reason = backend == HP_THP ? HP_OK : check_movable(job);

	if (reason)
		return reason;
	if (job->segment->kind == HP_DATA)
		return backend == HP_POOL ? hp_backend_data_pool(job) : hp_backend_data_copy(job);
	if (backend == HP_POOL)
		return hp_backend_pool(job);
	return backend == HP_THP ? hp_backend_thp(job) : hp_backend_copy(job);
}

static bool try_backend(struct hp_job *job, enum hp_backend backend)
{
	hp_reasons earlier = job->result.reasons;
	enum hp_reason reason = run_backend(job, backend);

	/* Notes on how it would have been shared mean nothing when it took no page. */
	if (!job->result.huge_bytes)
		job->result = (struct hp_result){ .backend = HP_SMALL, .reasons = earlier };
	else
		job->result.backend = backend;
	hp_job_note(job, reason);
	return job->result.huge_bytes > 0;
}

static void try_backends(struct hp_job *job)
{
	const struct hp_settings *settings = job->settings;

	if (job->segment->kind == HP_DATA) {
		if (!settings->data_on_pool || !try_backend(job, HP_POOL))
			try_backend(job, HP_COPY);
		return;
	}
	for (unsigned int i = 0; i < settings->nr_backends; i++)
		if (try_backend(job, settings->backends[i]))
			return;
}

/* Reports what an earlier remap of the segment left. */
static bool was_remapped(struct hp_job *job)
{
	struct hp_range range;

	/* The object that was loaded here before may have been an earlier load of the same file. */
	if (!job->source_error)
		hp_ranges_forget(job->segment->pages);
	hp_ranges_verify(job->segment->pages);
	hp_ranges_foreach(range, job->segment->pages) {
		job->result.backend = range.on_pool ? HP_POOL : HP_COPY;
		job->result.shared = range.image_id;
		job->result.huge_bytes += hp_span_len(range.span);
		hp_job_note(job, HP_ALREADY);
	}
	return job->result.huge_bytes > 0;
}

/* A write between the copy and the swap would be lost. */
static bool may_be_written(const struct hp_request *request)
{
	if (request->segment->kind != HP_DATA && !request->has_text_relocations)
		return false;
	/* A coroutine's stack may lie in BSS. */
	if (hp_span_has(request->segment->pages, (uintptr_t)__builtin_frame_address(0)))
		return true;
	return !request->is_fresh && !hp_proc_is_single_threaded();
}

struct hp_result hp_remap_segment(const struct hp_request *request)
{
	struct hp_job job = {
		.settings = request->settings,
		.segment = request->segment,
		.source = { .object = request->object,
			    .segment = request->segment,
			    .fd = request->fd,
			    .is_borrowed = request->fd >= 0,
			    .pagemap = -1 },
		.result.backend = HP_SMALL,
	};

	hp_job_note(&job, hp_plan_select(job.settings, request->object, job.segment));
	if (job.result.reasons)
		return job.result;

	/* From here on, a thread that wants to patch these pages waits in its hook. */
	hp_ranges_claim(job.segment->pages);
	job.source_error = hp_source_open(&job.source);
	if (!was_remapped(&job)) {
		if (job.source_error != HP_NO_PROC && may_be_written(request))
			hp_job_note(&job, HP_THREADS);
		else
			try_backends(&job);
	}
	hp_source_close(&job.source);
	hp_ranges_claim((struct hp_span){ 0 });
	return job.result;
}
