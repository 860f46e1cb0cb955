/*
 * The kernel starts at an origin near the loader, and fills the address space from there:
 * downwards, or in the legacy layout upwards. In the usual direction:
 *
 *     open space       | mapping | gap | mapping | gap | mapping |    room for the stack
 *             frontier ^                                  origin ^
 */
#include "libhp/loader/plugs.h"

#include <sys/auxv.h>
#include <sys/resource.h>

#include "libhp/base/lock.h"
#include "libhp/base/maps.h"
#include "libhp/base/proc.h"
#include "libhp/base/sys.h"

#define OPEN_SPACE ((size_t)16 << 30) /* a gap that any set of libraries fits into */
/* Reading more takes too long, and plugs must not bring a process near vm.max_map_count. */
#define MAX_MAPPINGS 8192

struct search {
	bool is_downwards;
	uintptr_t origin, frontier;
	uintptr_t end; /* of the previous mapping */
	struct hp_span in_stack;
	size_t nr_mappings;
	size_t count; /* may be more than there is room for */
};

/* The first is kept for the plug at the frontier. Needs the remap lock. */
static struct hp_span gaps[HP_MAX_PLUGS] HP_BULK;

/* Whether to go on. The mappings come in the order of their addresses. */
static bool add_gap(struct search *search, struct hp_span gap)
{
	bool is_last = search->is_downwards && gap.end >= search->origin;

	gap = hp_span_common(gap, search->is_downwards ?
					  (struct hp_span){ 0, search->origin } :
					  (struct hp_span){ search->origin, UINTPTR_MAX });
	if (hp_span_len(gap) < OPEN_SPACE) {
		if (hp_span_len(gap) && search->count++ < HP_MAX_PLUGS)
			gaps[search->count - 1] = gap;
		return !is_last;
	}
	if (!search->is_downwards) {
		search->frontier = gap.start;
		return false;
	}
	search->frontier = gap.end;
	search->count = 1;
	return !is_last;
}

static bool visit_mapping(const struct hp_mapping *mapping, void *context)
{
	struct search *search = context;
	struct hp_span gap = { search->end, mapping->span.start };

	if (++search->nr_mappings > MAX_MAPPINGS) {
		search->frontier = 0;
		return false;
	}
	search->end = mapping->span.end;
	/* The stack must be free to grow, even if another thread misled us about the direction. */
	if (hp_span_overlaps(mapping->span, search->in_stack) && hp_span_len(gap) < OPEN_SPACE &&
	    !search->is_downwards)
		return false;
	return add_gap(search, gap);
}

/*
 * Maps two pages: the first gives the origin, and the second shows the direction. Fails after
 * mlockall(), when plugs would use up what the program may lock.
 */
static bool find_origin(struct search *search)
{
	size_t page_size = getauxval(AT_PAGESZ);
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	long pages[2];
	bool is_locked;

	for (size_t i = 0; i < 2; i++)
		pages[i] = hp_sys(mmap, 0, page_size, PROT_NONE, flags, -1, 0);
	is_locked = hp_sys_is_locked(pages[0], page_size);
	for (size_t i = 0; i < 2; i++)
		if (pages[i] >= 0)
			hp_sys(munmap, pages[i], page_size);
	search->is_downwards = pages[1] < pages[0];
	search->origin = pages[0] + (search->is_downwards ? page_size : 0);
	return pages[0] >= 0 && pages[1] >= 0 && !is_locked;
}

static struct hp_span frontier_plug(const struct search *search, size_t first_len)
{
	uintptr_t at = search->frontier;

	if (search->is_downwards)
		return (struct hp_span){
			hp_round_down(at - first_len - 1, HP_HUGE_SIZE) + first_len, at
		};
	return (struct hp_span){ at, hp_round_up(at + 1, HP_HUGE_SIZE) };
}

static bool has_unlimited_space(void)
{
	struct rlimit limit = { 0 };

	return !hp_sys(prlimit64, 0, RLIMIT_AS, 0, &limit) && limit.rlim_cur == RLIM_INFINITY;
}

/* Another thread may have taken the gap. Before Linux 4.17 the address is only a hint. */
static bool plug(struct hp_span gap)
{
	long addr =
		hp_sys(mmap, gap.start, hp_span_len(gap), PROT_NONE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);

	if (addr >= 0 && (uintptr_t)addr != gap.start)
		hp_sys(munmap, addr, hp_span_len(gap));
	return (uintptr_t)addr == gap.start;
}

static bool plug_gaps(size_t count)
{
	static size_t nr_plugs, nr_bytes;
	size_t len = 0;

	if (nr_plugs + count > HP_MAX_PLUGS)
		return false;
	for (size_t i = 0; i < count; i++)
		len += hp_span_len(gaps[i]);
	if (nr_bytes + len > HP_MAX_PLUG_BYTES)
		return false;
	while (count && plug(gaps[count - 1])) {
		nr_plugs++;
		nr_bytes += hp_span_len(gaps[--count]);
	}
	return !count;
}

bool hp_plugs_insert(size_t first_len)
{
	struct hp_held_lock held = hp_lock_take(HP_REMAP_LOCK);
	uintptr_t random_bytes = getauxval(AT_RANDOM);
	struct search search = { .in_stack = { random_bytes, random_bytes + 1 }, .count = 1 };
	bool is_done = has_unlimited_space() && find_origin(&search) &&
		       !hp_mappings_visit(HP_OWN_MAPS, 0, visit_mapping, &search) &&
		       search.frontier;

	if (is_done) {
		gaps[0] = frontier_plug(&search, first_len % HP_HUGE_SIZE);
		is_done = plug_gaps(search.count);
	}
	hp_lock_drop(held);
	return is_done;
}
