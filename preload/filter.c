#include "preload/filter.h"

#include "libhp/base/lock.h"
#include "libhp/loader/sandbox.h"
#include "libhp/remap/log.h"
#include "libhp/undo/ranges.h"
#include "libhp/undo/restore.h"
#include "preload/start.h"

static bool has_pool_pages(void)
{
	hp_ranges_foreach(range, HP_EVERYWHERE)
		if (range->on_pool)
			return true;
	return false;
}

/*
 * A pool page must go back to its file before the program can change a part of it. That takes calls
 * for which the filter may kill, so it is done now. Pages of thp and shm need no such help.
 */
void hp_preload_before_filter(void)
{
	const struct hp_scan *scan = hp_preload_scan;
	bool may_act = scan && scan->settings && hp_sandbox_is_unchanged();
	struct hp_held_lock held;

	hp_sandbox_note_filter();
	if (!may_act)
		return;
	/* This also waits for a remap in another thread, which the filter may cover too. */
	held = hp_lock_take(HP_REMAP_LOCK);
	if (has_pool_pages())
		hp_log_note(scan->settings, "seccomp",
			    HP_LOG_FILTER "HUGEPAGE_BACKEND=thp,shm keeps its huge pages",
			    (struct hp_text_error){ 0 });
	hp_lock_drop(held);
	hp_restore_pool();
}
