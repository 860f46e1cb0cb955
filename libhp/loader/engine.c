#include "libhp/loader/engine.h"

#include <errno.h>

#include "libhp/base/lock.h"
#include "libhp/cache/cache.h"
#include "libhp/profile/profile.h"
#include "libhp/undo/fork.h"

/* As under `hugepagectl run`: any other pool may have been sized for somebody else. */
static void drop_foreign_pool(void *context)
{
	struct hp_settings *settings = context;

	if (!settings->backends_are_named && !settings->has_budget &&
	    !hp_cache_has_given_pool(settings))
		hp_settings_drop(settings, HP_POOL);
}

int hp_engine_run(const struct hp_options *options, uintptr_t addr, hp_collect_fn *collect,
		  void *context)
{
	struct hp_settings settings;
	int err = hp_options_apply(options, &settings);

	if (err)
		return err;
	if (!hp_fork_watch() || !hp_lock_run(drop_foreign_pool, &settings))
		return -ENOMEM;
	hp_options_load_profile(&settings);
	hp_scan_loaded(&(struct hp_scan){ &settings, collect, context, NULL }, addr);
	hp_profile_unload(&settings);
	return 0;
}
