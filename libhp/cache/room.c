#include "libhp/cache/room.h"

#include <string.h>
#include <sys/file.h>
#include <sys/statfs.h>

#include "libhp/base/listing.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/pool.h"
#include "libhp/cache/walk.h"
#include "libhp/memory/spare.h"

#define MIN_SAMPLE 32 /* images; most caches have fewer, and then the oldest of all goes first */
#define MAX_SAMPLE 1024
#define MAX_NAMES 64	       /* that a search for orphans looks at */
#define MAX_POSITION 999999999 /* it is kept as nanoseconds */

struct hp_total hp_total_read(int dir)
{
	bool has_lock = !hp_sys(flock, dir, LOCK_EX | LOCK_NB);
	struct stat st;

	if (hp_sys_fstat(dir, &st) || st.st_mtim.tv_sec >= 0)
		return (struct hp_total){ dir, has_lock, -1, 0 };
	return (struct hp_total){ dir, has_lock, hp_total_pages(&st), st.st_mtim.tv_nsec };
}

void hp_total_write(struct hp_total total, long nr_more_pages)
{
	struct timespec times[2] = { { .tv_nsec = UTIME_OMIT },
				     { -1 - (total.nr_pages + nr_more_pages),
				       total.position <= MAX_POSITION ? total.position : 0 } };

	if (total.has_lock && total.nr_pages >= 0)
		hp_sys(utimensat, total.dir, 0, times);
}

/* A draft is not counted, because nobody would subtract it if its filler were killed. */
static long counted_pages(const char *name, size_t size)
{
	const char *ending = strchrnul(name, '.');

	return *ending && strcmp(ending, ".so") != 0 ? 0 : (long)(size / HP_HUGE_SIZE);
}

static bool count(const struct hp_cache_entry *entry, void *nr_pages)
{
	*(long *)nr_pages += counted_pages(entry->name, entry->size);
	return true;
}

struct candidate {
	char name[HP_IMAGE_NAME_SIZE];
	size_t size; /* 0 once it has been tried */
	struct timespec last_used;
};

/* The unused ones among the next few images. */
struct sample {
	size_t nr_left; /* to look at */
	char first_name[HP_IMAGE_NAME_SIZE];
	struct candidate *candidates;
	size_t nr_candidates;
	long nr_pages;
};

static bool add_to_sample(const struct hp_cache_entry *entry, void *context)
{
	struct sample *sample = context;
	struct candidate *candidate = &sample->candidates[sample->nr_candidates];

	/* Stop when the walk is back at its first image. */
	if (strcmp(entry->name, sample->first_name) == 0)
		return false;
	if (!*sample->first_name)
		hp_strbuf_add(&HP_STRBUF(sample->first_name), entry->name);
	if (!entry->in_use) {
		*candidate =
			(struct candidate){ .size = entry->size, .last_used = entry->last_used };
		hp_strbuf_add(&HP_STRBUF(candidate->name), entry->name);
		sample->nr_candidates++;
		sample->nr_pages += (long)(entry->size / HP_HUGE_SIZE);
	}
	return --sample->nr_left > 0;
}

static bool is_before(struct timespec a, struct timespec b)
{
	return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

static struct candidate *find_oldest(const struct sample *sample)
{
	struct candidate *oldest = NULL;

	for (struct candidate *each = sample->candidates;
	     each < sample->candidates + sample->nr_candidates; each++)
		if (each->size && (!oldest || is_before(each->last_used, oldest->last_used)))
			oldest = each;
	return oldest;
}

/* Evicts @nr_wanted pages or more, unless the sample has fewer. Returns how many it evicted. */
static long evict(int dir, long nr_wanted)
{
	static struct candidate candidates[MAX_SAMPLE] HP_BULK;
	struct sample sample = { .nr_left = MIN_SAMPLE + 2 * nr_wanted, .candidates = candidates };
	struct hp_total total = hp_total_read(dir);
	/* A label lies just before its image, and each eviction moves the later names up by two. */
	int64_t near = total.position - 4, position;
	struct candidate *oldest;
	long nr_evicted = 0;

	if (sample.nr_left > MAX_SAMPLE)
		sample.nr_left = MAX_SAMPLE;
	position = hp_cache_walk(dir, total.position, add_to_sample, &sample);
	if (!position && total.position)
		position = hp_cache_walk(dir, 0, add_to_sample, &sample);
	total = hp_total_read(dir);
	while (nr_evicted < nr_wanted && nr_wanted <= sample.nr_pages &&
	       (oldest = find_oldest(&sample))) {
		if (hp_cache_evict(dir, oldest->name, near)) {
			nr_evicted += (long)(oldest->size / HP_HUGE_SIZE);
			total.nr_pages -= counted_pages(oldest->name, oldest->size);
		}
		oldest->size = 0;
	}
	/* Stay where there were unused images. The new image and its label will go in front. */
	total.position = nr_evicted >= nr_wanted && position ? total.position + 2 : position;
	hp_total_write(total, 0);
	return nr_evicted;
}

static long larger(long a, long b)
{
	return a > b ? a : b;
}

/* By how many pages @nr_pages more would overfill the pool, the budget, or what shm may take. */
static long memory_excess(int dir, long nr_pages, const struct hp_settings *settings)
{
	long nr_free, spare;

	if (hp_cache_backend(dir) == HP_SHM)
		return hp_memory_spare(&spare) ? nr_pages - spare / (long)HP_HUGE_SIZE : 0;
	nr_free = hp_pool_nr_usable(settings, dir);
	return nr_free < 0 ? 0 : nr_pages - nr_free;
}

/* Half of a tmpfs stays free: programs keep their own files there, and a full one is SIGBUS. */
static long nr_free_on_mount(int dir, const struct statfs *fs)
{
	long nr_kept = hp_cache_backend(dir) == HP_SHM ? (long)fs->f_blocks / 2 : 0;

	return ((long)fs->f_bfree - nr_kept) * (long)fs->f_bsize / (long)HP_HUGE_SIZE;
}

/* The same for the cap and the mount's size= option. */
static long cache_excess(int dir, long nr_pages, size_t cap)
{
	struct hp_total total = hp_total_read(dir);
	struct statfs fs = { 0 };
	long excess;

	if (total.nr_pages < 0) {
		total.nr_pages = 0;
		hp_cache_walk(dir, 0, count, &total.nr_pages);
		hp_total_write(total, 0);
	}
	excess = total.nr_pages + nr_pages - (long)(cap / HP_HUGE_SIZE);
	if (!hp_sys(fstatfs, dir, &fs) && (long)fs.f_blocks > 0)
		excess = larger(excess, nr_pages - nr_free_on_mount(dir, &fs));
	return excess;
}

enum hp_reason hp_cache_make_room(int dir, size_t len, const struct hp_settings *settings)
{
	size_t cap = settings->cache_max;
	long nr_pages = (long)(len / HP_HUGE_SIZE), excess = cache_excess(dir, nr_pages, cap);
	long nr_wanted = larger(excess, memory_excess(dir, nr_pages, settings));
	long nr_evicted = nr_wanted > 0 && len <= cap ? evict(dir, nr_wanted) : 0;

	return nr_evicted < excess ? HP_CACHE_FULL : HP_OK;
}

void hp_cache_free_pages(int dir, size_t len, const struct hp_settings *settings)
{
	long nr_wanted = memory_excess(dir, (long)(len / HP_HUGE_SIZE), settings);

	if (nr_wanted > 0)
		evict(dir, nr_wanted);
	hp_sys(flock, dir, LOCK_UN);
}

/* Whether @label names an image of @len bytes whose file is gone. Cuts off the path. */
static bool names_orphan(int dir, char *label, size_t len)
{
	char *path = hp_cache_split_label(label);
	struct stat st = { 0 };

	return path && *path == '/' && !hp_sys(newfstatat, dir, label, &st, AT_SYMLINK_NOFOLLOW) &&
	       (size_t)st.st_size == len && hp_sys(newfstatat, AT_FDCWD, path, &st, 0) == -ENOENT;
}

void hp_cache_drop_orphans(int dir, size_t len)
{
	struct hp_listing listing;
	char label[NAME_MAX + 1];
	const char *name;

	hp_listing_open(&listing, dir, ".", 0);
	for (int i = 0; i < MAX_NAMES && (name = hp_listing_next(&listing)); i++) {
		struct hp_total total;

		hp_strbuf_add(&HP_STRBUF(label), name);
		if (!names_orphan(dir, label, len))
			continue;
		total = hp_total_read(dir);
		if (hp_cache_evict(dir, label, 0))
			hp_total_write(total, -(long)(len / HP_HUGE_SIZE));
	}
	hp_sys_close(listing.fd);
}
