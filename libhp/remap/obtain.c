#include "libhp/remap/obtain.h"

#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/cache/image.h"
#include "libhp/cache/job.h"
#include "libhp/cache/ledger.h"
#include "libhp/cache/proof.h"
#include "libhp/cache/room.h"
#include "libhp/memory/pool.h"
#include "libhp/memory/shm.h"

/* A file that was changed within this time may be a temporary one. */
#define NEW_FILE_SECONDS 10

/* Where the images of a move are looked for. Either store may be missing. */
struct caches {
	struct hp_store own, for_all;
	enum hp_reason why_no_own; /* HP_OK also when none is wanted */
	const struct hp_job *job;  /* if own is the job's */
};

static int read_page(const void *context, size_t offset, void *to)
{
	const struct hp_move *move = context;
	struct hp_span pages = hp_extents_hull(&move->movable);
	uintptr_t bias = move->source.object->bias;

	if (offset < move->tables.len)
		return hp_tables_read(&move->tables, move->source.file.fd,
				      (struct hp_span){ pages.start - bias, pages.end - bias },
				      offset, to);
	return hp_source_read(
		&move->source,
		hp_span_page(hp_extents_address(&move->movable, offset - move->tables.len)), to);
}

static bool has_budget(const struct hp_move *move)
{
	return move->backend == HP_POOL && move->settings->has_budget;
}

static bool is_new_file(const struct hp_move *move)
{
	int64_t age = hp_sys_now_us(CLOCK_REALTIME) / 1000000 - move->source.st.st_ctim.tv_sec;

	return age < NEW_FILE_SECONDS && age > -NEW_FILE_SECONDS;
}

/* Java, and many bundles, write a library to a new file at each start, load it, and delete it. */
static bool is_unpacked_here(const struct hp_move *move)
{
	return is_new_file(move) &&
	       hp_proc_field("/proc/self/io", "wchar:") >= move->source.st.st_size;
}

static struct hp_content content_of(const struct hp_move *move, int dir)
{
	return (struct hp_content){ .len = move->tables.len + hp_extents_len(&move->movable),
				    .type = { move->backend, move->tables.len > 0 },
				    .copy.segment = hp_move_segment_id(move),
				    .is_code = move->segment.kind == HP_CODE,
				    .settings = move->settings,
				    .read_page = read_page,
				    .context = move,
				    .budget_dir = has_budget(move) ? dir : -1,
				    .fd = move->source.file.fd,
				    .st = &move->source.st,
				    .path = move->source.object->path };
}

static bool wants_symbols(const struct hp_move *move)
{
	return move->settings->symbols && move->segment.kind == HP_CODE;
}

static bool is_aligned(const struct hp_move *move)
{
	return move->source.object->bias % HP_HUGE_SIZE == 0;
}

/*
 * Identifies the segment at any offset. Each choice of pages is a family of its own; otherwise the
 * images of one choice could keep out those of another.
 */
static uint32_t family_of(const struct hp_move *move, struct hp_hash name)
{
	const struct hp_profile_file *samples = move->samples;

	hp_hash_add(&name, move->segment.index);
	hp_hash_add(&name, move->settings->edges);
	hp_hash_add(&name, move->tables.len);
	if (samples)
		hp_hash_add(&name, move->settings->profile->threshold);
	for (size_t i = 0; samples && i < samples->nr_blocks; i++)
		hp_hash_add(&name, (uint64_t)samples->blocks[i].number << 32 |
					   samples->blocks[i].nr_samples);
	return (uint32_t)name.low | 1;
}

/* The image in the user's own cache, for a @file that hp_proof_identify() has named. */
static struct hp_image own_image(const struct hp_move *move, const struct caches *caches,
				 struct hp_hash file, struct hp_content *content)
{
	struct hp_image image = { caches->own, .content = content,
				  .key = hp_source_key(&move->source, file, &move->movable) };

	hp_hash_add(&image.key, move->tables.len);
	if (is_aligned(move))
		return image;
	image.family = family_of(move, file);
	/* An image that nobody else needs would stay for good, except in the job's cache. */
	if (move->offset != HP_OFFSET_ASKED)
		image.max_family =
			move->offset == HP_OFFSET_FIXED || caches->job ? HP_MAX_OFFSETS : 1;
	return image;
}

static bool is_short(enum hp_reason reason)
{
	return reason == HP_POOL_SHORT || reason == HP_OVER_BUDGET || reason == HP_MEMORY_SHORT;
}

/*
 * Root has two directories, and may evict images in one to make room in the other. Under a budget,
 * the images that `cache warm` made for all users are never evicted for root's own.
 */
static int fill_or_evict(const struct hp_move *move, const struct caches *caches,
			 struct hp_image image, enum hp_reason *reason)
{
	struct hp_store other = image.is_for_all ? caches->own : caches->for_all;
	int fd = hp_image_get(image, reason);

	if (!is_short(*reason) || other.dir < 0 ||
	    (!image.is_for_all && (has_budget(move) || hp_sys(geteuid, 0))))
		return fd;
	hp_room_make_for_copy(other, image.content);
	return hp_image_get(image, reason);
}

static int get_shared(struct hp_move *move, const struct caches *caches, enum hp_reason *reason)
{
	const struct hp_source *source = &move->source;
	struct hp_image image, for_all;
	struct hp_content content;
	struct hp_hash file;
	int fd;

	*reason = HP_UNPROVEN_FILE;
	if (!hp_proof_identify(source->file.fd, &source->st, &source->notes, &file))
		return -1;
	/* No tool can open an image of the job's cache by the name in maps. */
	if (wants_symbols(move) && !caches->job)
		hp_tables_find(source->file.fd, source->st.st_size, &move->movable, &move->tables);
	content = content_of(move,
			     move->settings->fills_for_all ? caches->for_all.dir : caches->own.dir);
	content.owner = caches->job ? caches->job->holder : HP_LASTING_OWNER;
	/* The image of an older file serves the whole job, or else later runs too. */
	if (!is_new_file(move) && !(content.copy.job = caches->job))
		content.copy.segment = 0;
	image = own_image(move, caches, file, &content);
	for_all = (struct hp_image){ caches->for_all, true, &content,
				     .key = hp_proof_key_for_all(image.key, &source->st) };
	*reason = HP_OK;
	if (for_all.store.dir >= 0 && (fd = hp_image_find(&for_all)) >= 0)
		return fd;
	if (move->settings->fills_for_all)
		image = for_all;
	if (image.store.dir >= 0)
		return fill_or_evict(move, caches, image, reason);
	*reason = caches->own.dir < 0 ? caches->why_no_own : HP_CACHE_UNSAFE;
	return -1;
}

static int get_private(const struct hp_move *move, const struct caches *caches,
		       enum hp_reason *reason)
{
	static size_t copied; /* to shm, by this process */
	bool needs_mount = has_budget(move) || (caches->job && caches->job->has_mount);
	struct hp_content content = content_of(move, caches->own.dir);
	int fd;

	content.owner = hp_sys(getpid, 0);
	content.owned = copied;
	*reason = hp_fill_admit(&content);
	if (*reason)
		return -1;
	fd = hp_fill_create_private(move->backend, needs_mount ? caches->own.dir : -1);
	if (fd < 0) {
		*reason = move->backend == HP_POOL ? hp_pool_diagnose(fd, content.len) :
						     hp_reason_of(fd, HP_REFUSED);
		return -1;
	}
	*reason = hp_fill(fd, &content, -1);
	if (is_short(*reason) && caches->own.dir >= 0) {
		hp_room_make_for_copy(caches->own, &content);
		*reason = hp_fill(fd, &content, -1);
	}
	copied += !*reason && move->backend == HP_SHM ? content.len : 0;
	return fd;
}

/*
 * Returns @fd if it can take the place of the code, and otherwise closes it. A MAP_FIXED that fails
 * may already have unmapped the code, so this tries the mapping elsewhere.
 */
static int keep_if_usable(const struct hp_move *move, int fd, enum hp_reason *reason)
{
	size_t len = move->tables.len + hp_extents_len(&move->movable);
	int prot = hp_move_prot(move);
	long addr;

	if (!*reason && move->backend == HP_SHM) {
		*reason = hp_shm_make_huge(fd, len, prot);
	} else if (!*reason) {
		addr = hp_sys(mmap, 0, len, prot, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
		*reason = addr < 0 || hp_sys(munmap, addr, len) ? HP_REFUSED : HP_OK;
	}
	if (!*reason)
		return fd;
	hp_sys_close(fd);
	return -1;
}

/* Whether only sharing failed. When the pool is short, a private copy would make it worse. */
static bool should_try_private(const struct hp_move *move, enum hp_reason reason)
{
	return !reason || reason == HP_NO_CACHE || reason == HP_NO_JOB_CACHE ||
	       reason == HP_CACHE_UNSAFE || reason == HP_RANDOM_PHASE ||
	       reason == HP_UNPROVEN_FILE || reason == HP_TEMPORARY_FILE ||
	       reason == HP_NO_DESCRIPTOR || reason == HP_REFUSED ||
	       (reason == HP_CACHE_FULL && move->backend == HP_SHM);
}

static int obtain(struct hp_move *move, const struct caches *caches, bool *is_shared,
		  enum hp_reason *reason)
{
	/* A budget counts only the pages in a cache. */
	bool may_copy = caches->own.dir >= 0 || !has_budget(move);
	int fd = -1;

	*reason = caches->why_no_own;
	if (!is_aligned(move) && move->offset == HP_OFFSET_RANDOM) {
		if (may_copy && (*reason || caches->own.dir >= 0)) {
			hp_move_note(move, *reason);
			*reason = HP_RANDOM_PHASE;
		}
	} else if (caches->own.dir >= 0 || caches->for_all.dir >= 0) {
		*reason = HP_TEMPORARY_FILE;
		if (!is_unpacked_here(move))
			fd = get_shared(move, caches, reason);
		fd = keep_if_usable(move, fd, reason);
	}
	*is_shared = fd >= 0;
	if (*is_shared)
		return fd;
	move->tables.len = 0;
	if (!may_copy || !should_try_private(move, *reason))
		return -1;
	hp_move_note(move, *reason);
	return keep_if_usable(move, get_private(move, caches, reason), reason);
}

static struct caches open_caches(const struct hp_settings *settings, enum hp_backend backend)
{
	struct caches caches = { hp_store_of(-1), hp_store_of(-1), HP_OK, NULL };

	if (hp_cache_is_wanted(settings, backend)) {
		caches.own.dir = hp_cache_open(settings, backend, &caches.why_no_own);
		if (!settings->image_per_node)
			caches.for_all.dir =
				hp_cache_open_for_all(settings, backend, caches.own.dir);
	} else if (settings->job.leader) {
		caches.own = hp_job_open(&settings->job, &caches.why_no_own);
		caches.job = caches.own.dir >= 0 ? &settings->job : NULL;
	}
	return caches;
}

int hp_obtain_image(struct hp_move *move, bool *is_shared, enum hp_reason *reason)
{
	struct caches caches = open_caches(move->settings, move->backend);
	int fd = -1;

	move->tables.len = 0;
	*reason =
		move->backend == HP_SHM ? hp_shm_check(caches.job && caches.job->has_mount) : HP_OK;
	if (!*reason)
		fd = obtain(move, &caches, is_shared, reason);
	hp_store_close(caches.own);
	hp_store_close(caches.for_all);
	if (wants_symbols(move) && !move->tables.len)
		hp_move_note(move, HP_NO_SYMBOLS);
	return fd;
}
