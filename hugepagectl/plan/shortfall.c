#include "hugepagectl/plan/shortfall.h"

#include <pwd.h>
#include <sys/param.h>
#include <unistd.h>

#include "hugepagectl/host/images.h"
#include "hugepagectl/host/record.h"
#include "hugepagectl/util/cli.h"
#include "libhp/cache/cache.h"

#define FIRST_PERSONAL_UID 1000

static uid_t user_of_job(void)
{
	const char *caller = getenv("SUDO_UID");

	return !geteuid() && caller ? (uid_t)strtoul(caller, NULL, 10) : geteuid();
}

/* Root and administrators also reserve for services, and then we cannot know the job's user. */
static bool job_may_use(const struct hp_image *image, uid_t user)
{
	return image->is_for_all || image->owner == user || !user ||
	       (image->owner && image->owner < FIRST_PERSONAL_UID);
}

/* Other options give an image of the same file another size. */
static bool is_planned(const struct plan *plan, const struct hp_image *image)
{
	for (const struct planned_file *file = plan->files; file < plan->files + plan->nr_files;
	     file++)
		for (size_t i = 0; i < file->nr_segments; i++)
			if (file->segments[i].is_shared &&
			    file->segments[i].nr_pages * HP_HUGE_SIZE == image->size &&
			    hp_image_is_of(image, file->path))
				return true;
	return false;
}

/* Returns the pages in the unused images of shortfall->owner, which the job cannot evict. */
static long count_images(struct shortfall *shortfall, const struct hp_settings *settings,
			 const struct plan *plan)
{
	uid_t user = user_of_job();
	struct map counted = { 0 };
	struct hp_images images;
	long nr_prunable = 0;

	hp_images_list(settings->cache, &images);
	for (const struct hp_image *image = images.items; image < images.items + images.count;
	     image++) {
		long nr_pages = (long)(image->size / HP_HUGE_SIZE);
		bool is_own = image->owner == user && !(image->is_for_all && settings->has_budget);
		/* Several users may have an image of one file, and the job needs only one of them.
		 */
		bool is_jobs = job_may_use(image, user) && is_planned(plan, image) &&
			       !(*map_at(&counted, "%zu %s", image->size, image->library))++;

		if (is_jobs || (is_own && !image->in_use)) {
			shortfall->nr_usable += nr_pages;
		} else if (is_own) {
			shortfall->nr_busy += nr_pages;
		} else if (!image->in_use && (!nr_prunable || image->owner == shortfall->owner)) {
			nr_prunable += nr_pages;
			shortfall->owner = image->owner;
		}
	}
	map_free(&counted);
	free(images.items);
	return nr_prunable;
}

static const char *name_of(uid_t user)
{
	const struct passwd *account = getpwuid(user);

	return account ? account->pw_name : cli_format("user %u", user);
}

bool shortfall_may_use_pool(const struct hp_settings *settings)
{
	return hp_settings_use(settings, HP_POOL) &&
	       (settings->backends_are_named || hp_cache_has_given_pool(settings));
}

struct shortfall shortfall_measure(const struct hp_host *host, const struct hp_settings *settings,
				   const struct plan *plan)
{
	struct shortfall shortfall = { 0 };
	struct hp_record record;
	long nr_prunable = 0;

	hp_record_read(host, &record);
	shortfall.nr_usable = hp_pool_available(&host->pool);
	if (settings->has_budget)
		shortfall.nr_usable =
			MIN(shortfall.nr_usable, hp_record_budget_left(host, &record));
	if (hp_sysroot_is_live(host->root) && !shortfall_may_use_pool(settings))
		shortfall.nr_usable = 0;
	else if (hp_sysroot_is_live(host->root))
		nr_prunable = count_images(&shortfall, settings, plan);
	shortfall.nr_missing = MAX(plan->nr_pages - shortfall.nr_usable, 0);
	/* A pool that grows first turns its surplus pages, which are in use, into ordinary ones. */
	shortfall.nr_to_reserve = record.nr_pages + shortfall.nr_missing +
				  (shortfall.nr_missing ? host->pool.nr_surplus : 0);
	if (shortfall.nr_missing && nr_prunable >= shortfall.nr_missing)
		shortfall.prunable =
			cli_format("unused images of %s hold %ld page%s", name_of(shortfall.owner),
				   nr_prunable, cli_plural(nr_prunable));
	return shortfall;
}

const char *shortfall_command(const struct shortfall *shortfall)
{
	if (shortfall->prunable)
		return cli_format("%shugepagectl cache prune --user %u", cli_bin(),
				  shortfall->owner);
	return cli_format("%shugepagectl pool reserve %zuM", cli_bin(),
			  shortfall->nr_to_reserve * (HP_HUGE_SIZE >> 20));
}
