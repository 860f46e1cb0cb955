#include "hugepagectl/run/obstacles.h"

#include "hugepagectl/spawn/program.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"
#include "libhp/cache/store.h"
#include "libhp/memory/pool.h"
#include "libhp/memory/shm.h"
#include "libhp/memory/thp.h"

static bool note_image(const struct hp_stored *image, bool is_in_use, void *has_image)
{
	(void)image;
	(void)is_in_use;
	*(bool *)has_image = true;
	return false;
}

/* Closes @dir. */
static bool has_any_image(int dir)
{
	bool has_image = false;

	if (dir >= 0)
		hp_store_walk(hp_store_of(dir), "", note_image, &has_image);
	hp_sys_close(dir);
	return has_image;
}

static bool has_pool(const struct hp_settings *settings)
{
	enum hp_reason reason;
	bool has_pages;
	int dir;

	if (!hp_settings_use(settings, HP_POOL))
		return false;
	/* Where /sys is hidden, there may well be one. */
	if (!settings->has_budget &&
	    (hp_pool_nr_usable(settings, -1) > 0 || access("/sys/kernel/mm", F_OK)))
		return true;
	/* A pool that was sized to fit has no page to spare once the images are there. */
	dir = hp_cache_open(settings, HP_POOL, &reason);
	has_pages = hp_pool_nr_usable(settings, dir) > 0 ||
		    has_any_image(hp_cache_open_for_all(settings, HP_POOL, dir));
	return has_any_image(dir) || has_pages;
}

static void warn_of_host(const struct launch *launch)
{
	struct hp_settings settings;
	const char *cause = "too few free pool pages", *remedy = hp_reason_remedy(HP_POOL_EMPTY);
	enum hp_reason reason;

	launch_settings(launch, &settings);
	if (hp_settings_use(&settings, HP_SHM)) {
		reason = hp_shm_check(settings.job.holder && settings.job.has_mount);
		if (!reason)
			return;
		cause = hp_reason_text(reason);
		if (reason == HP_SHM_UNSUPPORTED)
			remedy = hp_reason_remedy(reason);
	} else if (!hp_settings_use(&settings, HP_POOL)) {
		return;
	}
	if (!has_pool(&settings) && (!hp_settings_use(&settings, HP_COPY) || hp_thp_check()))
		cli_warn("%s, so the code may stay on small pages; %s", cause, remedy);
}

void obstacles_warn(const struct launch *launch, const char *command, bool has_report)
{
	struct hp_program program;

	if (hp_program_find(command, &program))
		return;
	if (program.obstacle)
		cli_warn("%s: %s; %s", program.path, hp_reason_text(program.obstacle),
			 hp_reason_remedy(program.obstacle));
	else if (!has_report)
		warn_of_host(launch);
}
