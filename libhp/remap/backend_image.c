/* The pool and shm, for read-only segments: a shared image, or failing that a private one. */
#include <sys/file.h>

#include "libhp/base/anon.h"
#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/cache/image.h"
#include "libhp/cache/pool.h"
#include "libhp/cache/proof.h"
#include "libhp/cache/room.h"
#include "libhp/memory/shm.h"
#include "libhp/remap/backend.h"

/* A file that was changed within this time may be a temporary one. */
#define NEW_FILE_SECONDS 10

/* The directories for images. Either may be -1. */
struct caches {
	int own, for_all;
	enum hp_reason why_no_own;
};

static int read_page(const void *context, size_t offset, void *to)
{
	const struct hp_job *job = context;
	struct hp_span pages = hp_extents_hull(&job->movable);
	uintptr_t bias = job->source.object->bias;

	if (offset < job->tables.len)
		return hp_tables_read(&job->tables, job->source.file.fd,
				      (struct hp_span){ pages.start - bias, pages.end - bias },
				      offset, to);
	return hp_source_read(
		&job->source,
		hp_span_page(hp_extents_address(&job->movable, offset - job->tables.len)), to);
}

static bool has_budget(const struct hp_job *job)
{
	return job->backend == HP_POOL && job->settings->has_budget;
}

static bool is_new_file(const struct hp_job *job)
{
	int64_t age = hp_sys_now_us(CLOCK_REALTIME) / 1000000 - job->source.st.st_ctim.tv_sec;

	return age < NEW_FILE_SECONDS && age > -NEW_FILE_SECONDS;
}

/* Java, and many bundles, write a library to a new file at each start, load it, and delete it. */
static bool is_unpacked_here(const struct hp_job *job)
{
	return !job->hand_over && is_new_file(job) &&
	       hp_proc_field("/proc/self/io", "wchar:") >= job->source.st.st_size;
}

static struct hp_content content_of(const struct hp_job *job, int dir)
{
	return (struct hp_content){ .len = job->tables.len + hp_extents_len(&job->movable),
				    .type = { job->backend, job->tables.len > 0 },
				    .segment = hp_job_segment_id(job),
				    .is_code = job->segment.kind == HP_CODE,
				    .read_page = read_page,
				    .context = job,
				    .budget_dir = has_budget(job) ? dir : -1,
				    .fd = job->source.file.fd,
				    .st = &job->source.st,
				    .path = job->source.object->path };
}

static int prot_of(const struct hp_job *job)
{
	return job->segment.prot | job->source.extra_prot;
}

static long map_pool_run(const struct hp_job *job, struct hp_span run, long fd)
{
	long addr = hp_sys(mmap, run.start, hp_span_len(run), prot_of(job),
			   hp_image_flags(HP_POOL) | MAP_FIXED, fd,
			   hp_job_image_offset(job, run.start));

	/* Like the file mapping that it replaces; a debugger reads the code from the file. */
	if (addr >= 0)
		hp_sys(madvise, run.start, hp_span_len(run), MADV_DONTDUMP);
	return addr;
}

/* perf records mmap() but not mremap(), so this way it still names the code by its library. */
static long map_shm_run(const struct hp_job *job, struct hp_span run, long fd)
{
	long addr = hp_map_aligned(hp_span_len(run), prot_of(job), hp_image_flags(HP_SHM), (int)fd,
				   hp_job_image_offset(job, run.start));
	long err = addr < 0 ? addr : hp_anon_move(addr, run);

	if (addr >= 0 && err)
		hp_sys(munmap, addr, hp_span_len(run));
	return err;
}

/* A MAP_FIXED that fails may already have unmapped the code, so try the mapping elsewhere first. */
static enum hp_reason try_image(const struct hp_job *job, int fd)
{
	size_t len = hp_extents_len(&job->movable);
	long addr = hp_sys(mmap, 0, len, prot_of(job), MAP_PRIVATE | MAP_NORESERVE, fd, 0);

	if (addr < 0)
		return HP_REFUSED;
	hp_sys(munmap, addr, len);
	return HP_OK;
}

/* @image_id is 0 for a private copy. */
static enum hp_reason swap_in(struct hp_job *job, int fd, uint64_t image_id)
{
	struct hp_range how = { .on_pool = job->backend == HP_POOL, .image_id = image_id };

	if (job->hand_over)
		return job->hand_over(job, fd);
	return hp_job_swap(job, how, how.on_pool ? map_pool_run : map_shm_run, fd);
}

static bool wants_symbols(const struct hp_job *job)
{
	return job->settings->symbols && job->segment.kind == HP_CODE;
}

static bool is_aligned(const struct hp_job *job)
{
	return job->source.object->bias % HP_HUGE_SIZE == 0;
}

/* What a shared image is looked up by. */
struct lookup {
	const struct hp_job *job;
	const struct caches *caches;
	struct hp_hash file;
};

static struct hp_hash key_of(const struct lookup *lookup)
{
	const struct hp_job *job = lookup->job;
	struct hp_hash key = hp_source_key(&job->source, lookup->file, &job->movable);

	if (job->tables.len)
		hp_hash_add(&key, job->tables.len);
	return key;
}

static struct hp_hash key_for_all(const struct lookup *lookup)
{
	return hp_proof_key_for_all(key_of(lookup), &lookup->job->source.st);
}

/*
 * Identifies the segment's slots, at any offset. Each choice of pages gets its own slots; otherwise
 * the images of one choice could take them all.
 */
static uint64_t name_of_slots(const struct hp_job *job, struct hp_hash name)
{
	hp_hash_add(&name, job->segment.index);
	hp_hash_add(&name, job->settings->edges);
	if (job->tables.len)
		hp_hash_add(&name, job->tables.len);
	if (!job->samples)
		return name.low;
	hp_hash_add(&name, job->settings->profile->threshold);
	for (const struct hp_block *block = job->samples->blocks;
	     block < job->samples->blocks + job->samples->nr_blocks; block++)
		hp_hash_add(&name, (uint64_t)block->number << 32 | block->nr_samples);
	return name.low;
}

static int target_of(const struct hp_job *job, const struct caches *caches)
{
	return job->settings->fills_for_all ? caches->for_all : caches->own;
}

/*
 * Root's other directory, where it may evict images to make room; or -1. Under a budget, the images
 * that `cache warm` made for all users are never evicted for root's own.
 */
static int other_of(const struct hp_job *job, const struct caches *caches)
{
	if (job->settings->fills_for_all)
		return caches->own;
	return has_budget(job) || hp_sys(geteuid, 0) ? -1 : caches->for_all;
}

static bool is_short(enum hp_reason reason)
{
	return reason == HP_POOL_SHORT || reason == HP_OVER_BUDGET;
}

static int find_or_fill(const struct lookup *lookup, const struct hp_content *content,
			enum hp_reason *reason)
{
	const struct hp_job *job = lookup->job;
	struct hp_hash key = job->settings->fills_for_all ? key_for_all(lookup) : key_of(lookup);
	struct hp_slots slots = { name_of_slots(job, lookup->file), job->offset, content->type };
	/* Slots limit what processes fill by themselves, but not what `attach` asks for. */
	const struct hp_slots *bound = is_aligned(job) || job->hand_over ? NULL : &slots;
	int dir = target_of(job, lookup->caches), other;
	int fd = hp_image_get(dir, key, bound, content, job->settings, reason);

	if (!is_short(*reason) || (other = other_of(job, lookup->caches)) < 0)
		return fd;
	hp_cache_free_pages(other, content->len, job->settings);
	return hp_image_get(dir, key, bound, content, job->settings, reason);
}

static int get_image(struct hp_job *job, const struct caches *caches, enum hp_reason *reason)
{
	const struct hp_source *source = &job->source;
	struct lookup lookup = { .job = job, .caches = caches };
	int dir = target_of(job, caches), fd = -1;
	struct hp_content content;

	*reason = HP_UNPROVEN_FILE;
	if (!hp_proof_identify(source->file.fd, &source->st, &source->notes, &lookup.file))
		return -1;
	if (wants_symbols(job))
		hp_tables_find(source->file.fd, source->st.st_size, &job->movable, &job->tables);
	content = content_of(job, dir);
	/* An older file keeps its image for later runs, so this fill never counts as waste. */
	if (!is_new_file(job))
		content.segment = 0;
	if (caches->for_all >= 0)
		fd = hp_image_open_for_all(caches->for_all, key_for_all(&lookup), &content);
	if (fd >= 0)
		return fd;
	if (dir >= 0)
		return find_or_fill(&lookup, &content, reason);
	*reason = caches->own < 0 ? caches->why_no_own : HP_CACHE_UNSAFE;
	return -1;
}

static enum hp_reason map_shared(struct hp_job *job, const struct caches *caches)
{
	size_t before = job->outcome.huge_bytes;
	enum hp_reason reason;
	int fd = get_image(job, caches, &reason);
	struct stat st;

	if (fd >= 0)
		reason = hp_sys_fstat(fd, &st) ? HP_REFUSED : try_image(job, fd);
	if (fd >= 0 && !reason && job->backend == HP_SHM)
		reason = hp_shm_make_huge(fd, st.st_size);
	if (fd >= 0 && !reason)
		reason = swap_in(job, fd, hp_inode_id(&st));
	/* No tool could open a private copy, so that has no tables. */
	if (job->outcome.huge_bytes > before)
		job->outcome.shared = true;
	else
		job->tables.len = 0;
	hp_sys_close(fd);
	return reason;
}

static enum hp_reason map_private(struct hp_job *job, int dir)
{
	struct hp_content content = content_of(job, dir);
	int fd = hp_fill_create_private(&content);
	enum hp_reason reason;

	if (fd < 0)
		return job->backend == HP_POOL ? hp_pool_diagnose(fd, content.len) :
						 hp_reason_of(fd, HP_REFUSED);
	reason = hp_fill(fd, &content, -1);
	if (is_short(reason) && dir >= 0) {
		hp_cache_free_pages(dir, content.len, job->settings);
		reason = hp_fill(fd, &content, -1);
	}
	if (!reason)
		reason = try_image(job, fd);
	if (!reason)
		reason = swap_in(job, fd, 0);
	hp_sys_close(fd);
	return reason;
}

/* Whether only sharing failed. When the pool is short, a private copy would make it worse. */
static bool should_try_private(const struct hp_job *job, enum hp_reason reason)
{
	return reason == HP_NO_CACHE || reason == HP_CACHE_UNSAFE || reason == HP_RANDOM_PHASE ||
	       reason == HP_UNPROVEN_FILE || reason == HP_TEMPORARY_FILE ||
	       reason == HP_NO_DESCRIPTOR || reason == HP_REFUSED ||
	       (reason == HP_CACHE_FULL && job->backend == HP_SHM);
}

static enum hp_reason map_pages(struct hp_job *job, const struct caches *caches)
{
	/* A budget counts only the pages in a cache. */
	bool may_copy = caches->own >= 0 || !has_budget(job);
	enum hp_reason reason = caches->why_no_own;
	size_t before = job->outcome.huge_bytes;

	if (is_aligned(job) || job->offset != HP_OFFSET_RANDOM) {
		if (caches->own >= 0 || caches->for_all >= 0)
			reason =
				is_unpacked_here(job) ? HP_TEMPORARY_FILE : map_shared(job, caches);
	} else if (may_copy) {
		hp_job_note(job, reason);
		reason = HP_RANDOM_PHASE;
	}
	if (job->outcome.huge_bytes == before && may_copy && should_try_private(job, reason)) {
		hp_job_note(job, reason);
		reason = map_private(job, caches->own);
	}
	return reason;
}

static enum hp_reason map_with_cache(struct hp_job *job)
{
	struct caches caches = { .for_all = -1 };
	enum hp_reason reason;

	caches.own = hp_cache_open(job->settings, job->backend, &caches.why_no_own);
	if (!job->settings->image_per_node)
		caches.for_all = hp_cache_open_for_all(job->settings, job->backend, caches.own);
	reason = map_pages(job, &caches);
	hp_sys_close(caches.own);
	hp_sys_close(caches.for_all);
	return reason;
}

enum hp_reason hp_backend_image(struct hp_job *job)
{
	enum hp_reason reason = job->backend == HP_SHM ? hp_shm_check() : HP_OK;

	if (reason)
		return reason;
	job->tables.len = 0;
	reason = hp_cache_is_wanted(job->settings, job->backend) ? map_with_cache(job) :
								   map_private(job, -1);
	if (wants_symbols(job) && !job->tables.len)
		hp_job_note(job, HP_NO_SYMBOLS);
	return reason;
}
