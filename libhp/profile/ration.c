#include "libhp/profile/ration.h"

#include <string.h>

#include "libhp/cache/image.h"
#include "libhp/cache/pool.h"
#include "libhp/cache/room.h"
#include "libhp/cache/walk.h"
#include "libhp/profile/hot.h"

#define MAX_IMAGES 1024 /* that are looked at */

struct stock {
	const struct hp_ration *ration;
	long nr_unused, nr_in_use; /* pages of images */
	size_t nr_images;
	bool is_served[HP_PROFILE_MAX_FILES]; /* another process uses an image of that file */
};

static void note_served(struct stock *stock, const char *image)
{
	const struct hp_profile *profile = stock->ration->settings->profile;
	char label[NAME_MAX + 1];
	const char *name = label;

	if (!hp_cache_find_label(stock->ration->dir, image, 0, label))
		return;
	for (const char *slash; *(slash = strchrnul(name, HP_LABEL_SLASH));)
		name = slash + 1;
	for (size_t i = 0; i < profile->nr_files; i++)
		stock->is_served[i] |= hp_profile_names_match(profile->files[i].name, name);
}

static bool count_image(const struct hp_cache_entry *entry, void *context)
{
	struct stock *stock = context;

	if (entry->in_use)
		note_served(stock, entry->name);
	*(entry->in_use ? &stock->nr_in_use : &stock->nr_unused) +=
		(long)(entry->size / HP_HUGE_SIZE);
	return ++stock->nr_images < MAX_IMAGES;
}

/* The sure pages with more than @nr_samples, of the files that are still to come. */
static long count_hotter(const struct stock *stock, uint64_t nr_samples)
{
	const struct hp_profile *profile = stock->ration->settings->profile;
	long count = 0;

	for (size_t i = 0; i < profile->nr_files; i++) {
		const struct hp_profile_file *file = &profile->files[i];

		for (size_t j = 0; file->is_awaited && !stock->is_served[i] && j < file->nr_sure;
		     j++)
			count += file->sure[j] > nr_samples && file->sure[j] >= profile->threshold;
	}
	return count;
}

/* How many pages it takes to serve @pages, and every hotter page that is still to come. */
static long count_needed(const struct stock *stock, const struct hp_extents *pages)
{
	const struct hp_ration *ration = stock->ration;
	struct hp_span coldest = hp_coldest_page(ration->file, ration->segment, pages);

	return (long)hp_extents_nr_pages(pages) +
	       count_hotter(stock, hp_page_samples(ration->file, ration->segment, coldest.start));
}

static long cap_of(const struct hp_ration *ration)
{
	return ration->has_image ? (long)(ration->settings->cache_max / HP_HUGE_SIZE) : LONG_MAX;
}

static bool has_image(const struct hp_ration *ration)
{
	return ration->has_image && ration->has_image(ration->context);
}

/* The usual case, which needs no look at the other images. */
static bool is_plenty(const struct hp_ration *ration, long nr_needed)
{
	long nr_free = hp_pool_nr_usable(ration->settings, ration->dir), nr_cached = 0;

	if (ration->has_image)
		nr_cached = hp_tally_read(ration->dir).nr_pages;
	return nr_free < 0 ||
	       (nr_needed <= nr_free && nr_cached >= 0 && nr_needed <= cap_of(ration) - nr_cached);
}

static enum hp_reason shortage(const struct hp_ration *ration)
{
	return ration->settings->has_budget ? HP_OVER_BUDGET : hp_pool_shortage();
}

static void drop_coldest(const struct hp_profile_file *file, const struct hp_segment *segment,
			 struct hp_extents *pages)
{
	hp_extents_cut(pages, hp_coldest_page(file, segment, pages));
}

enum hp_reason hp_ration_fit(const struct hp_ration *ration, struct hp_extents *pages)
{
	struct stock stock = { .ration = ration };
	enum hp_reason reason = HP_OK;
	long in_pool, under_cap;

	if (has_image(ration) || is_plenty(ration, count_needed(&stock, pages)))
		return HP_OK;
	/* While another process fills an image, its pages are neither free nor in the cache. */
	if (ration->dir >= 0) {
		if (!hp_image_take_turn(ration->dir))
			return HP_OK;
		hp_cache_walk(ration->dir, 0, count_image, &stock);
	}
	in_pool = hp_pool_nr_usable(ration->settings, ration->dir) + stock.nr_unused;
	under_cap = cap_of(ration) - stock.nr_in_use;
	while (pages->count && !has_image(ration)) {
		long nr_needed = count_needed(&stock, pages);

		if (nr_needed <= in_pool && nr_needed <= under_cap)
			break;
		reason = in_pool <= under_cap ? shortage(ration) : HP_CACHE_FULL;
		drop_coldest(ration->file, ration->segment, pages);
	}
	return reason;
}

void hp_ration_step_down(const struct hp_profile_file *file, const struct hp_segment *segment,
			 struct hp_extents *pages)
{
	size_t nr_left = hp_extents_nr_pages(pages) * 3 / 4;

	while (hp_extents_nr_pages(pages) > nr_left)
		drop_coldest(file, segment, pages);
}
