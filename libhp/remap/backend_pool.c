/* The pool backend for read-only segments: a shared image, or failing that a private one. */
#include <sys/file.h>

#include "libhp/base/sys.h"
#include "libhp/cache/image.h"
#include "libhp/cache/pool.h"
#include "libhp/cache/proof.h"
#include "libhp/cache/room.h"
#include "libhp/profile/ration.h"
#include "libhp/remap/backend.h"
#include "libhp/remap/pause.h"

/*
 * Private, so that a debugger's breakpoint stays in one process and fires. Without a reservation,
 * or each process would reserve the whole size again for writes that never come.
 */
#define IMAGE_FLAGS (MAP_PRIVATE | MAP_NORESERVE)
#define MEMFD_FLAGS (HP_MFD_CLOEXEC | HP_MFD_HUGETLB | HP_FLAG_HUGE_2MB)

static int read_page(const void *context, size_t offset, void *to)
{
	const struct hp_job *job = context;
	uintptr_t page = hp_extents_address(&job->movable, offset);

	return hp_source_read(&job->source, (struct hp_span){ page, page + HP_HUGE_SIZE }, to);
}

static struct hp_content content_of(const struct hp_job *job)
{
	return (struct hp_content){ .len = hp_extents_len(&job->movable),
				    .is_code = job->segment.kind == HP_CODE,
				    .read_page = read_page,
				    .context = job,
				    .fd = job->source.file.fd,
				    .st = &job->source.st,
				    .path = job->source.object->path };
}

static long map_run(const struct hp_job *job, struct hp_span run, long fd)
{
	long addr = hp_sys(mmap, run.start, hp_span_len(run),
			   job->segment.prot | job->source.extra_prot, IMAGE_FLAGS | MAP_FIXED, fd,
			   hp_extents_offset(&job->movable, run.start));

	/* Like the file mapping that it replaces; a debugger reads the code from the file. */
	if (addr >= 0)
		hp_sys(madvise, run.start, hp_span_len(run), MADV_DONTDUMP);
	return addr;
}

/* A MAP_FIXED that fails may already have unmapped the code, so try the mapping elsewhere first. */
static enum hp_reason try_image(const struct hp_job *job, int fd)
{
	size_t len = hp_extents_len(&job->movable);
	long addr = hp_sys(mmap, 0, len, job->segment.prot | job->source.extra_prot, IMAGE_FLAGS,
			   fd, 0);

	if (addr < 0)
		return HP_REFUSED;
	hp_sys(munmap, addr, len);
	return HP_OK;
}

static bool is_aligned(const struct hp_job *job)
{
	return job->source.object->bias % HP_HUGE_SIZE == 0;
}

/* What a shared image is looked up by. */
struct lookup {
	const struct hp_job *job;
	int dir;
	struct hp_hash file;
};

static struct hp_hash key_of(const struct lookup *lookup)
{
	return hp_source_key(&lookup->job->source, lookup->file, &lookup->job->movable);
}

static bool has_image(const void *context)
{
	const struct lookup *lookup = context;

	return hp_image_exists(lookup->dir, key_of(lookup), lookup->job->settings);
}

/* With a profile, a short pool takes the hottest pages. @lookup is NULL for a private copy. */
static enum hp_reason fit_to_pool(struct hp_job *job, int dir, const struct lookup *lookup)
{
	struct hp_ration ration = {
		job->settings, job->samples, &job->segment, dir, lookup ? has_image : NULL, lookup
	};
	enum hp_reason reason = job->samples ? hp_ration_fit(&ration, &job->movable) : HP_OK;

	if (!job->movable.count)
		return reason;
	job->shortage = reason ? reason : job->shortage;
	return HP_OK;
}

/* The same at any offset. Each choice of pages has slots of its own, or it would find all taken. */
static uint64_t name_of_slots(const struct hp_job *job, struct hp_hash name)
{
	struct hp_extents wanted = hp_segment_movable(&job->segment);

	hp_hash_add(&name, job->segment.index);
	hp_hash_add(&name, job->settings->edges);
	if (!job->samples)
		return name.low;
	hp_hash_add(&name, job->settings->profile->threshold);
	hp_hash_add(&name, hp_extents_len(&wanted) - hp_extents_len(&job->movable));
	for (const struct hp_block *block = job->samples->blocks;
	     block < job->samples->blocks + job->samples->nr_blocks; block++)
		hp_hash_add(&name, (uint64_t)block->number << 32 | block->nr_samples);
	return name.low;
}

static int get_image(struct hp_job *job, int dir, enum hp_reason *reason)
{
	const struct hp_source *source = &job->source;
	struct hp_slots slots = { .offset = job->offset };
	struct lookup lookup = { .job = job, .dir = dir };
	struct hp_content content;

	*reason = HP_UNPROVEN_FILE;
	if (!hp_proof_identify(source->file.fd, &source->st, &source->notes, &lookup.file))
		return -1;
	*reason = fit_to_pool(job, dir, &lookup);
	if (*reason)
		return -1;
	content = content_of(job);
	slots.segment = name_of_slots(job, lookup.file);
	return hp_image_get(dir, key_of(&lookup), is_aligned(job) ? NULL : &slots, &content,
			    job->settings, reason);
}

static enum hp_reason map_shared(struct hp_job *job, int dir)
{
	struct hp_range how = { .on_pool = true };
	size_t before = job->outcome.huge_bytes;
	enum hp_reason reason;
	int fd = get_image(job, dir, &reason);
	struct stat st;

	if (fd < 0)
		return reason;
	reason = hp_sys_fstat(fd, &st) ? HP_REFUSED : try_image(job, fd);
	if (!reason) {
		how.image_id = hp_inode_id(&st);
		reason = hp_job_swap(job, how, map_run, fd);
	}
	job->outcome.shared = job->outcome.huge_bytes > before;
	hp_sys_close(fd);
	return reason;
}

static enum hp_reason fill_private(struct hp_job *job, int dir)
{
	struct hp_content content = content_of(job);
	int fd = hp_sys(memfd_create, "libhp", MEMFD_FLAGS);
	enum hp_reason reason;

	if (fd < 0)
		return hp_pool_diagnose(fd, content.len);
	reason = hp_fill(fd, &content, -1);
	if (reason == HP_POOL_SHORT && dir >= 0) {
		hp_cache_free_pages(dir, content.len);
		reason = hp_fill(fd, &content, -1);
	}
	if (!reason)
		reason = try_image(job, fd);
	if (!reason)
		reason = hp_job_swap(job, (struct hp_range){ .on_pool = true }, map_run, fd);
	hp_sys_close(fd);
	return reason;
}

static enum hp_reason map_private(struct hp_job *job, int dir)
{
	enum hp_reason reason = fit_to_pool(job, dir, NULL);

	return reason ? reason : fill_private(job, dir);
}

/* Whether only sharing failed. After a shortage, a private copy would make things worse. */
static bool calls_for_private(enum hp_reason reason)
{
	return reason == HP_NO_CACHE || reason == HP_CACHE_UNSAFE || reason == HP_RANDOM_PHASE ||
	       reason == HP_UNPROVEN_FILE || reason == HP_NO_DESCRIPTOR || reason == HP_REFUSED;
}

/* @reason says why there is no cache, if @dir is negative. */
static enum hp_reason map_pages(struct hp_job *job, int dir, enum hp_reason reason)
{
	if (!is_aligned(job) && job->offset == HP_OFFSET_RANDOM) {
		hp_job_note(job, reason);
		reason = HP_RANDOM_PHASE;
	} else if (dir >= 0) {
		reason = map_shared(job, dir);
	}
	if (!job->outcome.shared && calls_for_private(reason)) {
		hp_job_note(job, reason);
		reason = hp_pause_or_copy(job, dir, map_private);
	}
	return reason;
}

static bool is_shortage(enum hp_reason reason)
{
	return reason == HP_POOL_SHORT || reason == HP_CGROUP_LIMIT || reason == HP_NUMA_POLICY ||
	       reason == HP_CACHE_FULL;
}

enum hp_reason hp_backend_pool(struct hp_job *job)
{
	enum hp_reason why_no_cache;
	int dir = hp_cache_open(job->settings->cache, &why_no_cache);
	enum hp_reason reason = map_pages(job, dir, why_no_cache);

	while (job->samples && is_shortage(reason) && hp_extents_nr_pages(&job->movable) > 1) {
		job->shortage = reason;
		hp_ration_step_down(job->samples, &job->segment, &job->movable);
		reason = job->movable.count ? map_pages(job, dir, why_no_cache) : reason;
	}
	/* Closing would not end the lock, since a child that is forked just now shares it. */
	if (job->samples && dir >= 0)
		hp_sys(flock, dir, LOCK_UN);
	hp_sys_close(dir);
	return reason ? reason : job->shortage;
}
