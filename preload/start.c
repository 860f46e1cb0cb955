/*
 * Start-up: decides whether to act, and learns of each object that the loader is about to start.
 *
 * In host-wide mode we are in every process, and most have nothing to move. So unless the
 * environment has one of our variables, the work is deferred: the runtime makes no system call and
 * does not read libhp.conf until large code is loaded, or may be about to be.
 */
#include "preload/start.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "libhp/base/lock.h"
#include "libhp/conf/conf.h"
#include "libhp/loader/sandbox.h"
#include "libhp/undo/fork.h"
#include "preload/next.h"
#include "preload/offsets.h"
#include "preload/settings.h"

const struct hp_scan *_Atomic hp_preload_scan;
_Atomic unsigned int hp_preload_nr_announcements;

static struct hp_scan active, deferred;
static atomic_bool is_settled; /* the deferred settings have been read */

static void read_deferred(void *context)
{
	(void)context;
	if (!is_settled && (active.settings = hp_preload_read_settings(true, false)))
		hp_preload_scan = &active;
	is_settled = true;
}

const struct hp_scan *hp_preload_activate(void)
{
	if (hp_preload_scan == &deferred && !is_settled && hp_sandbox_is_unchanged())
		hp_lock_run(read_deferred, NULL);
	return hp_preload_scan == &active ? &active : NULL;
}

static void start_deferred(const struct link_map *last)
{
	if (!hp_fork_watch())
		return;
	deferred.activate = hp_preload_activate;
	hp_preload_scan = &deferred;
	hp_scan_start(&deferred, last, NULL);
}

static void start_active(const struct link_map *last, bool is_host_wide)
{
	active.settings = hp_preload_read_settings(is_host_wide, true);
	if (!active.settings || !last || !hp_fork_watch())
		return;
	hp_scan_start(&active, last, hp_preload_anchor(active.settings));
	hp_preload_scan = &active;
}

static void start(const struct link_map *last)
{
	const struct link_map *host = hp_linkmap_find_preload(HP_HOST_LIBRARY);
	bool is_host = host && host == hp_preload_own_object();

	/* LD_PRELOAD comes before /etc/ld.so.preload. If both have us, the first does the work. */
	if (is_host && hp_preload_has_earlier_instance())
		return;
	if (is_host && !hp_values_read(&(struct hp_values){ 0 }, environ))
		start_deferred(last);
	else
		start_active(last, host);
	hp_sandbox_note_start(hp_preload_scan == &active);
}

void hp_preload_start(void)
{
	static atomic_bool has_started;
	const struct link_map *last;
	int saved_errno;

	/* A library that does not depend on libc can be started before libc has an environment. */
	if (has_started || !environ)
		return;
	/* Find the end first. Once has_started is set, other threads may load more. */
	for (last = hp_linkmap_head(); last && last->l_next;)
		last = last->l_next;
	if (atomic_exchange(&has_started, true))
		return;
	saved_errno = errno;
	if (!getauxval(AT_SECURE))
		start(last);
	errno = saved_errno;
}

/* The _init of nearly every object calls this weak symbol, between relocation and constructors. */
HP_EXPORT void __gmon_start__(void);
void __gmon_start__(void)
{
	int saved_errno = errno;

	hp_preload_start();
	if (hp_preload_scan) {
		hp_preload_nr_announcements++;
		if (hp_scan_announced(
			    hp_preload_scan, hp_preload_take_offset(hp_preload_scan->settings),
			    (uintptr_t)__builtin_return_address(0), hp_preload_find_object))
			hp_preload_note_large();
	}
	errno = saved_errno;
}

/* For programs that define __gmon_start__ themselves, as -pg makes them do. */
__attribute__((constructor)) static void construct(void)
{
	hp_preload_start();
}
