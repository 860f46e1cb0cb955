/* When to plug the gaps for a dlopen(), and what that means for the offsets of its libraries. */
#ifndef HP_PRELOAD_OFFSETS_H
#define HP_PRELOAD_OFFSETS_H

#include <link.h>

#include "libhp/plan/offset.h"

/* Our own object, if it is the anchor (libhp/plan/offset.h) and @settings allow one; or NULL. */
const struct link_map *hp_preload_anchor(const struct hp_settings *settings);

/*
 * Whether to read the headers of @path before a dlopen(), to decide about plugs
 * (libhp/loader/plugs.h). Counts this load, and returns false after many small libraries in a row.
 */
bool hp_preload_may_plug(const struct hp_settings *settings, const char *path);
/*
 * Call these before and after the loader's work for a dlopen() of @path. The second must be called
 * even if the load fails, and may be called without the first, and without @settings. It tells
 * whether other processes will have the new libraries at the same offsets.
 */
void hp_preload_plug(const struct hp_settings *settings, const char *path);
enum hp_offset hp_preload_take_offset(const struct hp_settings *settings);
/* After a load with a whole huge page: starts the count of small libraries again. */
void hp_preload_note_large(void);

#endif
