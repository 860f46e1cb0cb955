/*
 * Start-up: decides whether to act, and hears of each object that the loader is about to start.
 *
 * In host-wide mode we are in every process, and most have nothing to move. Unless the environment
 * has one of our variables, the runtime then starts asleep. It makes no system call and does not
 * read libhp.conf, until large code comes or may come.
 */
#include <errno.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "libhp/conf/conf.h"
#include "libhp/loader/sandbox.h"
#include "libhp/undo/fork.h"
#include "preload/preload.h"

const struct hp_scan *_Atomic hp_preload_scan;
_Atomic unsigned int hp_preload_nr_announcements;

static struct hp_scan awake, asleep;

/* Nobody waits here. A thread that comes while another is reading the file leaves its code small.
 */
const struct hp_scan *hp_preload_wake(void)
{
	static atomic_bool has_woken;

	if (hp_preload_scan == &asleep && !has_woken && hp_sandbox_is_unchanged() &&
	    !atomic_exchange(&has_woken, true)) {
		int saved_errno = errno;

		awake.settings = hp_preload_read_settings(true, false);
		if (awake.settings)
			hp_preload_scan = &awake;
		errno = saved_errno;
	}
	return hp_preload_scan == &awake ? &awake : NULL;
}

static void start_asleep(const struct link_map *last)
{
	if (!hp_fork_watch())
		return;
	asleep.wake = hp_preload_wake;
	hp_preload_scan = &asleep;
	hp_scan_start(&asleep, last, NULL);
}

static void start_awake(const struct link_map *last, bool is_host_wide)
{
	awake.settings = hp_preload_read_settings(is_host_wide, true);
	if (!awake.settings || !last || !hp_fork_watch())
		return;
	hp_scan_start(&awake, last, hp_preload_anchor(awake.settings));
	hp_preload_scan = &awake;
}

static void start(const struct link_map *last)
{
	const struct link_map *host = hp_linkmap_find_preload(HP_HOST_LIBRARY);
	bool is_host = host && host == hp_preload_own_object();

	/* LD_PRELOAD comes before /etc/ld.so.preload. If both have us, the first does the work. */
	if (is_host && hp_preload_has_earlier_instance())
		return;
	if (is_host && !hp_values_read(&(struct hp_values){ 0 }, environ))
		start_asleep(last);
	else
		start_awake(last, host);
	hp_sandbox_note_start(hp_preload_scan == &awake);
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
		if (hp_scan_announced(hp_preload_scan, hp_preload_unplug(),
				      (uintptr_t)__builtin_return_address(0),
				      hp_preload_find_object))
			hp_preload_note_large();
	}
	errno = saved_errno;
}

/* For programs that define __gmon_start__ themselves, as -pg makes them do. */
__attribute__((constructor)) static void construct(void)
{
	hp_preload_start();
}
