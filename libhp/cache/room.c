#include "libhp/cache/room.h"

#include <string.h>
#include <sys/statfs.h>

#include "libhp/base/listing.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/label.h"
#include "libhp/cache/ledger.h"
#include "libhp/memory/pool.h"
#include "libhp/memory/spare.h"

/* As many images as fit under the default cap. Later ones are not evicted. */
#define MAX_UNUSED 512
#define IDLE_US 60000000L

struct unused {
	char name[HP_IMAGE_NAME_SIZE];
	long nr_pages; /* negative once it has been tried */
	int64_t last_use;
};

struct survey {
	struct hp_store store;
	size_t nr_images, nr_unused;
	long nr_pages, nr_unused_pages;
	struct unused unused[MAX_UNUSED];
};

static bool add_image(const struct hp_stored *image, bool is_in_use, void *context)
{
	struct survey *survey = context;
	struct unused entry = { .nr_pages = image->st.st_size / (long)HP_HUGE_SIZE,
				.last_use = hp_stored_last_use(image) };

	survey->nr_images++;
	survey->nr_pages += entry.nr_pages;
	if (!is_in_use && survey->nr_unused < MAX_UNUSED) {
		memcpy(entry.name, image->name, sizeof(entry.name));
		survey->unused[survey->nr_unused++] = entry;
		survey->nr_unused_pages += entry.nr_pages;
	}
	return true;
}

/* Tries the oldest image that was last used @before that time. False when there is none left. */
static bool evict_oldest(struct survey *survey, int64_t before)
{
	struct unused *oldest = NULL;

	for (struct unused *each = survey->unused; each < survey->unused + survey->nr_unused;
	     each++)
		if (each->nr_pages >= 0 && each->last_use < (oldest ? oldest->last_use : before))
			oldest = each;
	if (!oldest)
		return false;
	if (hp_store_evict(survey->store, oldest->name)) {
		survey->nr_images--;
		survey->nr_pages -= oldest->nr_pages;
	}
	oldest->nr_pages = -1;
	return true;
}

/* Evicts @nr_wanted pages or more, unless fewer are unused. Returns how many it evicted. */
static long evict(struct survey *survey, long nr_wanted)
{
	long before = survey->nr_pages;

	while (nr_wanted <= survey->nr_unused_pages && before - survey->nr_pages < nr_wanted &&
	       evict_oldest(survey, INT64_MAX))
		continue;
	return before - survey->nr_pages;
}

static long larger(long a, long b)
{
	return a > b ? a : b;
}

/* By how many pages @content would overfill the pool, the budget, or what shm may take. */
static long memory_excess(int dir, const struct hp_content *content)
{
	long nr_pages = (long)(content->len / HP_HUGE_SIZE), nr_free, spare;

	if (content->type.backend == HP_SHM)
		return hp_memory_spare(hp_ledger_note(content->owner, content->owned) +
					       (long)content->owned,
				       content->settings->has_large_share, &spare) ?
			       nr_pages - (spare >> HP_HUGE_SHIFT) :
			       0;
	nr_free = hp_pool_nr_usable(content->settings, dir);
	return nr_free < 0 ? 0 : nr_pages - nr_free;
}

/*
 * The same for the mount's size= option. Half of a tmpfs stays free: programs keep their own files
 * there, and a full one is SIGBUS.
 */
static long mount_excess(int dir, long nr_pages)
{
	struct statfs fs = { 0 };
	long nr_kept;

	if (hp_sys(fstatfs, dir, &fs) || (long)fs.f_blocks <= 0)
		return 0;
	nr_kept = hp_cache_judge(&fs).backend == HP_SHM ? (long)fs.f_blocks / 2 : 0;
	return nr_pages - ((long)fs.f_bfree - nr_kept) * (long)fs.f_bsize / (long)HP_HUGE_SIZE;
}

enum hp_reason hp_room_make(struct hp_store store, struct hp_content *content)
{
	struct survey survey = { .store = store };
	long nr_pages = (long)(content->len / HP_HUGE_SIZE), excess;

	hp_store_walk(store, "", add_image, &survey);
	excess = larger(survey.nr_pages + nr_pages -
				(long)(content->settings->cache_max / HP_HUGE_SIZE),
			mount_excess(store.dir, nr_pages));
	if (store.holder >= 0 && survey.nr_images >= HP_NR_PLACES)
		excess = larger(excess, 1);
	content->owned = survey.nr_pages * HP_HUGE_SIZE;
	if (survey.nr_unused)
		excess -= evict(&survey, larger(excess, memory_excess(store.dir, content)));
	content->owned = survey.nr_pages * HP_HUGE_SIZE;
	return excess > 0 ? HP_CACHE_FULL : HP_OK;
}

void hp_room_make_for_copy(struct hp_store store, const struct hp_content *content)
{
	struct survey survey = { .store = store };

	hp_store_walk(store, "", add_image, &survey);
	evict(&survey, memory_excess(store.dir, content));
}

static int64_t idle_before(void)
{
	return (hp_sys_now_us(CLOCK_REALTIME) - IDLE_US) * 1000;
}

bool hp_room_make_among(struct hp_store store, const char *prefix, size_t max_images)
{
	struct survey survey = { .store = store };

	hp_store_walk(store, prefix, add_image, &survey);
	while (survey.nr_images >= max_images)
		if (!evict_oldest(&survey, idle_before()))
			return false;
	return true;
}

void hp_room_drop_idle(struct hp_store store)
{
	hp_room_make_among(store, "", 1);
}

void hp_room_drop_orphans(struct hp_store store, size_t len)
{
	struct hp_listing listing;
	char label[NAME_MAX + 1];
	const char *name, *path;
	struct stat st = { 0 };

	hp_listing_open(&listing, store.dir, ".");
	while ((name = hp_listing_next(&listing))) {
		hp_strbuf_add(&HP_STRBUF(label), name);
		path = hp_label_split(label);
		if (path && *path == '/' &&
		    !hp_sys(newfstatat, store.dir, label, &st, AT_SYMLINK_NOFOLLOW) &&
		    (size_t)st.st_size == len &&
		    hp_sys(newfstatat, AT_FDCWD, path, &st, 0) == -ENOENT)
			hp_store_evict(store, label);
	}
	hp_sys_close(listing.fd);
}
