#include "preload/filter.h"

#include "libhp/base/lock.h"
#include "libhp/loader/sandbox.h"
#include "libhp/remap/log.h"
#include "libhp/undo/ranges.h"
#include "libhp/undo/restore.h"
#include "preload/start.h"

/*
 * A pool page must go back to its file before the program can change a part of it. That takes calls
 * for which the filter may kill, so it is done now. Pages of thp and shm need no such help.
 */
static void leave_pool(void *context)
{
	bool has_said = false;

	(void)context;
	hp_ranges_foreach(range, HP_EVERYWHERE) {
		if (!range->on_pool)
			continue;
		if (!has_said)
			hp_log_note(hp_preload_scan->settings, "seccomp",
				    HP_LOG_FILTER "HUGEPAGE_BACKEND=thp,shm keeps its huge pages",
				    (struct hp_text_error){ 0 });
		has_said = true;
		hp_restore(range->span, HP_TO_CHANGE, NULL);
	}
}

long hp_filter_call(const struct hp_call *call)
{
	bool may_act = hp_preload_scan && hp_preload_scan->settings && hp_sandbox_is_unchanged();
	long result;

	hp_sandbox_note_filter(true);
	/* This also waits for a remap in another thread, which the filter may cover too. */
	if (may_act)
		hp_lock_run(leave_pool, NULL);
	result = hp_call_pass(call);
	if (result == -1)
		hp_sandbox_note_filter(false);
	return result;
}
