/*
 * The kernel fills the address space from an origin near the loader: downwards, or in the legacy
 * layout upwards. A mapping that is too large for any gap shows where the open space begins. Every
 * smaller one that lands on the origin's side of it has filled a part of a gap.
 *
 *     open space    | probe | mapping | gap | mapping | gap | mapping |    room for the stack
 *                                                              origin ^
 */
#include "libhp/loader/plugs.h"

#include <sys/auxv.h>
#include <sys/resource.h>

#include "libhp/base/lock.h"
#include "libhp/base/maps.h"
#include "libhp/base/sys.h"
#include "libhp/loader/sandbox.h"

/* A larger gap counts as open space. From 256 MiB on, Valgrind would print a warning. */
#define PROBE_SIZE ((size_t)254 << 20)
#define LARGEST_PLUG ((size_t)64 << 20)

static struct hp_span plugs[HP_MAX_PLUGS] HP_BULK;
static size_t nr_plugs, nr_bytes;

/* Empty on failure. */
static struct hp_span reserve(size_t len)
{
	long addr =
		hp_sys(mmap, 0, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return addr < 0 ? (struct hp_span){ 0 } : (struct hp_span){ addr, addr + len };
}

static void release(struct hp_span span)
{
	if (hp_span_len(span))
		hp_sys(munmap, span.start, hp_span_len(span));
}

/* Counts a new plug, unless that would pass a bound. */
static bool may_keep(struct hp_span plug)
{
	if (nr_plugs == HP_MAX_PLUGS || nr_bytes + hp_span_len(plug) > HP_MAX_PLUG_BYTES)
		return false;
	plugs[nr_plugs++] = plug;
	nr_bytes += hp_span_len(plug);
	return true;
}

/* Fills every gap on the origin's side of @probe, with the largest plugs that fit. */
static bool fill_gaps(struct hp_span probe, bool is_downwards)
{
	for (size_t len = LARGEST_PLUG; len >= getauxval(AT_PAGESZ);) {
		struct hp_span plug = reserve(len);
		bool is_in_gap = (plug.start > probe.start) == is_downwards;

		if (!hp_span_len(plug))
			return false;
		if (is_in_gap && may_keep(plug))
			continue;
		release(plug);
		if (is_in_gap)
			return false;
		len /= 4;
	}
	return true;
}

/* Cuts off the part of *@probe that has to stay, for the next @first_len bytes to be aligned. */
static bool keep_frontier(struct hp_span *probe, bool is_downwards, size_t first_len)
{
	uintptr_t border = is_downwards ?
				   hp_round_down(probe->end - first_len, HP_HUGE_SIZE) + first_len :
				   hp_round_up(probe->start, HP_HUGE_SIZE);
	struct hp_span below = { probe->start, border }, above = { border, probe->end };

	if (!may_keep(is_downwards ? above : below))
		return false;
	*probe = is_downwards ? below : above;
	return true;
}

static bool has_unlimited_space(void)
{
	struct rlimit limit = { 0 };

	return !hp_sys(prlimit64, 0, RLIMIT_AS, 0, &limit) && limit.rlim_cur == RLIM_INFINITY;
}

bool hp_plugs_insert(size_t first_len)
{
	struct hp_span probe = reserve(has_unlimited_space() ? PROBE_SIZE : 0);
	/* The runtime was loaded early, so it lies near the origin. */
	bool is_downwards = probe.start < (uintptr_t)&nr_plugs;
	/* After mlockall(), plugs would use up what the program may lock. */
	bool is_done = hp_span_len(probe) && !hp_sys_is_locked(probe.start, 1) &&
		       fill_gaps(probe, is_downwards) &&
		       keep_frontier(&probe, is_downwards, first_len % HP_HUGE_SIZE);

	release(probe);
	return is_done;
}

static bool remove_from(const struct hp_mapping *mapping, void *context)
{
	(void)context;
	for (size_t i = 0; i < nr_plugs && !mapping->prot && !mapping->inode; i++)
		release(hp_span_common(mapping->span, plugs[i]));
	return true;
}

static void remove_all(void *context)
{
	hp_mappings_visit(HP_OWN_MAPS, 0, remove_from, context);
	nr_plugs = nr_bytes = 0;
}

void hp_plugs_remove(void)
{
	if (nr_plugs && hp_sandbox_is_unchanged())
		hp_lock_run(remove_all, NULL);
}
