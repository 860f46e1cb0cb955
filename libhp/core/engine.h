/* The one entry that libhp's API uses, and that the preload exports so as to take it over. */
#ifndef HP_ENGINE_H
#define HP_ENGINE_H

#include "libhp/core/scan.h"

/*
 * Only the preload has the hooks that keep 4 KiB operations working, and they know only its table.
 * The number goes up whenever a structure that crosses this call changes; a libhp that does not
 * find its own number does the work itself.
 */
#define HP_ENGINE_SYMBOL hp_preload_engine_1

/* hp_scan_loaded(), once the fork handlers are in place. 0 or a negative errno. */
int hp_engine_run(const struct hp_scan *scan, uintptr_t addr);

#endif
