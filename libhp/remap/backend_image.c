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
	return !move->hand_over && is_new_file(move) &&
	       hp_proc_field("/proc/self/io", "wchar:") >= move->source.st.st_size;
}

static struct hp_content content_of(const struct hp_move *move, int dir)
{
	return (struct hp_content){ .len = move->tables.len + hp_extents_len(&move->movable),
				    .type = { move->backend, move->tables.len > 0 },
				    .segment = hp_move_segment_id(move),
				    .is_code = move->segment.kind == HP_CODE,
				    .read_page = read_page,
				    .context = move,
				    .budget_dir = has_budget(move) ? dir : -1,
				    .fd = move->source.file.fd,
				    .st = &move->source.st,
				    .path = move->source.object->path };
}

static int prot_of(const struct hp_move *move)
{
	return move->segment.prot | move->source.extra_prot;
}

static long map_pool_run(const struct hp_move *move, struct hp_span run, long fd)
{
	long addr = hp_sys(mmap, run.start, hp_span_len(run), prot_of(move),
			   hp_image_flags(HP_POOL) | MAP_FIXED, fd,
			   hp_move_image_offset(move, run.start));

	/* Like the file mapping that it replaces; a debugger reads the code from the file. */
	if (addr >= 0)
		hp_sys(madvise, run.start, hp_span_len(run), MADV_DONTDUMP);
	return addr;
}

/* perf records mmap() but not mremap(), so this way it still names the code by its library. */
static long map_shm_run(const struct hp_move *move, struct hp_span run, long fd)
{
	long addr = hp_map_aligned(hp_span_len(run), prot_of(move), hp_image_flags(HP_SHM), (int)fd,
				   hp_move_image_offset(move, run.start));
	long err = addr < 0 ? addr : hp_anon_move(addr, run);

	if (addr >= 0 && err)
		hp_sys(munmap, addr, hp_span_len(run));
	return err;
}

/* A MAP_FIXED that fails may already have unmapped the code, so try the mapping elsewhere first. */
static enum hp_reason try_image(const struct hp_move *move, int fd)
{
	size_t len = hp_extents_len(&move->movable);
	long addr = hp_sys(mmap, 0, len, prot_of(move), MAP_PRIVATE | MAP_NORESERVE, fd, 0);

	if (addr < 0)
		return HP_REFUSED;
	hp_sys(munmap, addr, len);
	return HP_OK;
}

/* @image_id is 0 for a private copy. */
static enum hp_reason swap_in(struct hp_move *move, int fd, uint64_t image_id)
{
	struct hp_range how = { .on_pool = move->backend == HP_POOL, .image_id = image_id };

	if (move->hand_over)
		return move->hand_over(move, fd);
	return hp_move_swap(move, how, how.on_pool ? map_pool_run : map_shm_run, fd);
}

static bool wants_symbols(const struct hp_move *move)
{
	return move->settings->symbols && move->segment.kind == HP_CODE;
}

static bool is_aligned(const struct hp_move *move)
{
	return move->source.object->bias % HP_HUGE_SIZE == 0;
}

/* What a shared image is looked up by. */
struct lookup {
	const struct hp_move *move;
	const struct caches *caches;
	struct hp_hash file;
};

static struct hp_hash key_of(const struct lookup *lookup)
{
	const struct hp_move *move = lookup->move;
	struct hp_hash key = hp_source_key(&move->source, lookup->file, &move->movable);

	if (move->tables.len)
		hp_hash_add(&key, move->tables.len);
	return key;
}

static struct hp_hash key_for_all(const struct lookup *lookup)
{
	return hp_proof_key_for_all(key_of(lookup), &lookup->move->source.st);
}

/*
 * Identifies the segment's slots, at any offset. Each choice of pages gets its own slots; otherwise
 * the images of one choice could take them all.
 */
static uint64_t name_of_slots(const struct hp_move *move, struct hp_hash name)
{
	hp_hash_add(&name, move->segment.index);
	hp_hash_add(&name, move->settings->edges);
	if (move->tables.len)
		hp_hash_add(&name, move->tables.len);
	if (!move->samples)
		return name.low;
	hp_hash_add(&name, move->settings->profile->threshold);
	for (const struct hp_block *block = move->samples->blocks;
	     block < move->samples->blocks + move->samples->nr_blocks; block++)
		hp_hash_add(&name, (uint64_t)block->number << 32 | block->nr_samples);
	return name.low;
}

static int target_of(const struct hp_move *move, const struct caches *caches)
{
	return move->settings->fills_for_all ? caches->for_all : caches->own;
}

/*
 * Root's other directory, where it may evict images to make room; or -1. Under a budget, the images
 * that `cache warm` made for all users are never evicted for root's own.
 */
static int other_of(const struct hp_move *move, const struct caches *caches)
{
	if (move->settings->fills_for_all)
		return caches->own;
	return has_budget(move) || hp_sys(geteuid, 0) ? -1 : caches->for_all;
}

static bool is_short(enum hp_reason reason)
{
	return reason == HP_POOL_SHORT || reason == HP_OVER_BUDGET;
}

static int find_or_fill(const struct lookup *lookup, const struct hp_content *content,
			enum hp_reason *reason)
{
	const struct hp_move *move = lookup->move;
	struct hp_hash key = move->settings->fills_for_all ? key_for_all(lookup) : key_of(lookup);
	struct hp_slots slots = { name_of_slots(move, lookup->file), move->offset, content->type };
	/* Slots limit what processes fill by themselves, but not what `attach` asks for. */
	const struct hp_slots *bound = is_aligned(move) || move->hand_over ? NULL : &slots;
	int dir = target_of(move, lookup->caches), other;
	int fd = hp_image_get(dir, key, bound, content, move->settings, reason);

	if (!is_short(*reason) || (other = other_of(move, lookup->caches)) < 0)
		return fd;
	hp_cache_free_pages(other, content->len, move->settings);
	return hp_image_get(dir, key, bound, content, move->settings, reason);
}

static int get_image(struct hp_move *move, const struct caches *caches, enum hp_reason *reason)
{
	const struct hp_source *source = &move->source;
	struct lookup lookup = { .move = move, .caches = caches };
	int dir = target_of(move, caches), fd = -1;
	struct hp_content content;

	*reason = HP_UNPROVEN_FILE;
	if (!hp_proof_identify(source->file.fd, &source->st, &source->notes, &lookup.file))
		return -1;
	if (wants_symbols(move))
		hp_tables_find(source->file.fd, source->st.st_size, &move->movable, &move->tables);
	content = content_of(move, dir);
	/* An older file keeps its image for later runs, so this fill never counts as waste. */
	if (!is_new_file(move))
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

static enum hp_reason map_shared(struct hp_move *move, const struct caches *caches)
{
	size_t before = move->outcome.huge_bytes;
	enum hp_reason reason;
	int fd = get_image(move, caches, &reason);
	struct stat st;

	if (fd >= 0)
		reason = hp_sys_fstat(fd, &st) ? HP_REFUSED : try_image(move, fd);
	if (fd >= 0 && !reason && move->backend == HP_SHM)
		reason = hp_shm_make_huge(fd, st.st_size);
	if (fd >= 0 && !reason)
		reason = swap_in(move, fd, hp_inode_id(&st));
	/* No tool could open a private copy, so that has no tables. */
	if (move->outcome.huge_bytes > before)
		move->outcome.shared = true;
	else
		move->tables.len = 0;
	hp_sys_close(fd);
	return reason;
}

static enum hp_reason map_private(struct hp_move *move, int dir)
{
	struct hp_content content = content_of(move, dir);
	int fd = hp_fill_create_private(&content);
	enum hp_reason reason;

	if (fd < 0)
		return move->backend == HP_POOL ? hp_pool_diagnose(fd, content.len) :
						  hp_reason_of(fd, HP_REFUSED);
	reason = hp_fill(fd, &content, -1);
	if (is_short(reason) && dir >= 0) {
		hp_cache_free_pages(dir, content.len, move->settings);
		reason = hp_fill(fd, &content, -1);
	}
	if (!reason)
		reason = try_image(move, fd);
	if (!reason)
		reason = swap_in(move, fd, 0);
	hp_sys_close(fd);
	return reason;
}

/* Whether only sharing failed. When the pool is short, a private copy would make it worse. */
static bool should_try_private(const struct hp_move *move, enum hp_reason reason)
{
	return reason == HP_NO_CACHE || reason == HP_CACHE_UNSAFE || reason == HP_RANDOM_PHASE ||
	       reason == HP_UNPROVEN_FILE || reason == HP_TEMPORARY_FILE ||
	       reason == HP_NO_DESCRIPTOR || reason == HP_REFUSED ||
	       (reason == HP_CACHE_FULL && move->backend == HP_SHM);
}

static enum hp_reason map_pages(struct hp_move *move, const struct caches *caches)
{
	/* A budget counts only the pages in a cache. */
	bool may_copy = caches->own >= 0 || !has_budget(move);
	enum hp_reason reason = caches->why_no_own;
	size_t before = move->outcome.huge_bytes;

	if (is_aligned(move) || move->offset != HP_OFFSET_RANDOM) {
		if (caches->own >= 0 || caches->for_all >= 0)
			reason = is_unpacked_here(move) ? HP_TEMPORARY_FILE :
							  map_shared(move, caches);
	} else if (may_copy) {
		hp_move_note(move, reason);
		reason = HP_RANDOM_PHASE;
	}
	if (move->outcome.huge_bytes == before && may_copy && should_try_private(move, reason)) {
		hp_move_note(move, reason);
		reason = map_private(move, caches->own);
	}
	return reason;
}

static enum hp_reason map_with_cache(struct hp_move *move)
{
	struct caches caches = { .for_all = -1 };
	enum hp_reason reason;

	caches.own = hp_cache_open(move->settings, move->backend, &caches.why_no_own);
	if (!move->settings->image_per_node)
		caches.for_all = hp_cache_open_for_all(move->settings, move->backend, caches.own);
	reason = map_pages(move, &caches);
	hp_sys_close(caches.own);
	hp_sys_close(caches.for_all);
	return reason;
}

enum hp_reason hp_backend_image(struct hp_move *move)
{
	enum hp_reason reason = move->backend == HP_SHM ? hp_shm_check() : HP_OK;

	if (reason)
		return reason;
	move->tables.len = 0;
	reason = hp_cache_is_wanted(move->settings, move->backend) ? map_with_cache(move) :
								     map_private(move, -1);
	if (wants_symbols(move) && !move->tables.len)
		hp_move_note(move, HP_NO_SYMBOLS);
	return reason;
}
