/* What the backends, one file each, share with hp_remap_segment(). */
#ifndef HP_BACKEND_H
#define HP_BACKEND_H

#include "libhp/core/ranges.h"
#include "libhp/core/remap.h"
#include "libhp/core/source.h"

struct hp_job {
	const struct hp_settings *settings;
	const struct hp_segment *segment;
	struct hp_source source;
	enum hp_reason source_error; /* a backend that needs the source is not called with one */
	struct hp_result result;
};

/* Each adds what it moved to result.huge_bytes, and returns why that is not all, or HP_OK. */
enum hp_reason hp_backend_pool(struct hp_job *job);
enum hp_reason hp_backend_thp(struct hp_job *job);
enum hp_reason hp_backend_copy(struct hp_job *job);
/* For writable segments. */
enum hp_reason hp_backend_data_pool(struct hp_job *job);
enum hp_reason hp_backend_data_copy(struct hp_job *job);

/* Adds a reason that does not stop the backend. */
void hp_job_note(struct hp_job *job, enum hp_reason reason);
/* Counts @span as huge, and enters it in the table. @how gives on_pool and the image's fields. */
void hp_job_record(struct hp_job *job, struct hp_span span, struct hp_range how);

/*
 * Calls @swap for each run of movable pages that nobody has patched, and records it. @swap returns
 * 0 or a negative errno; the hole that a failure may leave is mended.
 */
enum hp_reason hp_job_swap(struct hp_job *job, struct hp_range how,
			   long (*swap)(const struct hp_job *job, struct hp_span run, long from),
			   long from);

#endif
