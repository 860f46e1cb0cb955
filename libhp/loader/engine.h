/* The one function that libhp's API calls. The preload exports its own, which is used instead. */
#ifndef HP_LOADER_ENGINE_H
#define HP_LOADER_ENGINE_H

#include "libhp/loader/scan.h"

/*
 * Only the preload has the hooks that keep 4 KiB operations working, and they know only its table.
 * A program may have an older or a newer libhp linked in, so only the structures of hp.h, which
 * only ever grow at their end, cross this call. A libhp that does not find this symbol does the
 * work itself.
 */
#define HP_ENGINE_SYMBOL hp_preload_engine_2

/* hp_scan_loaded(), with @options, which may be NULL. 0 or a negative errno. */
int hp_engine_run(const struct hp_options *options, uintptr_t addr, hp_collect_fn *collect,
		  void *context);

/* The environment, then @options, which may be NULL. 0 or a negative errno. */
int hp_options_apply(const struct hp_options *options, struct hp_settings *settings);
/* hp_profile_load(), which logs a bad file. */
void hp_options_load_profile(struct hp_settings *settings);

#endif
