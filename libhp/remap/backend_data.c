/*
 * Writable segments. They are copied from memory, since relocation has changed them, and only while
 * nothing else can write to them.
 */
#include <string.h>

#include "libhp/base/anon.h"
#include "libhp/base/sys.h"
#include "libhp/memory/pool.h"
#include "libhp/memory/thp.h"
#include "libhp/remap/backend.h"
#include "libhp/remap/record.h"
#include "libhp/undo/ranges.h"

/* Puts the writable @copy in the place of @span, or leaves the same bytes there. Unmaps @copy. */
static bool move_back(uintptr_t copy, struct hp_span span)
{
	size_t len = hp_span_len(span);
	bool moved = !hp_anon_move(copy, span);

	if (!moved) {
		if (!hp_sys_is_readable(span.start) &&
		    hp_sys(mmap, span.start, len, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) >= 0)
			memcpy((void *)span.start, (void *)copy, len);
		hp_sys(munmap, copy, len);
	}
	return moved;
}

static enum hp_reason move_to_thp(struct hp_span span)
{
	size_t len = hp_span_len(span);
	uintptr_t copy = 0;
	enum hp_reason reason = hp_thp_map(len, &copy);

	if (reason)
		return reason;
	memcpy((void *)copy, (void *)span.start, len);
	return move_back(copy, span) ? HP_OK : HP_REFUSED;
}

/*
 * Maps private pool pages and faults them all in. Under a cgroup limit mmap() succeeds, and a later
 * fault would be SIGBUS. A failure may leave @addr unreadable.
 */
static long map_present(uintptr_t addr, size_t len)
{
	long start = hp_sys(mmap, addr, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | HP_FLAG_HUGE_2MB |
				    MAP_POPULATE | (addr ? MAP_FIXED : 0),
			    -1, 0);

	/* Populating stops at the first page that fails. */
	if (start < 0 || hp_sys_is_readable(start + len - HP_HUGE_SIZE))
		return start;
	if (addr)
		hp_sys(mprotect, start, len, PROT_NONE);
	else
		hp_sys(munmap, start, len);
	return -ENOSPC;
}

/* Before Linux 5.16, mremap() of pool pages unmaps the target and then fails: map in place. */
static enum hp_reason move_to_pool(struct hp_span span)
{
	size_t len = hp_span_len(span);
	long addr, copy;

	addr = map_present(0, len);
	if (addr < 0)
		return hp_pool_diagnose(addr, len);
	hp_sys(munmap, addr, len);
	copy = hp_anon_map(len);
	if (copy < 0)
		return HP_REFUSED;
	memcpy((void *)copy, (void *)span.start, len);
	addr = map_present(span.start, len);
	if (addr < 0) {
		move_back(copy, span);
		return hp_pool_diagnose(addr, len);
	}
	memcpy((void *)span.start, (void *)copy, len);
	hp_sys(munmap, copy, len);
	return HP_OK;
}

static enum hp_reason move_extent(struct hp_move *move, struct hp_span extent)
{
	enum hp_reason reason = HP_TABLE_FULL;

	if (hp_record_run(move, extent, 0))
		reason = move->backend == HP_POOL ? move_to_pool(extent) : move_to_thp(extent);
	if (reason)
		hp_ranges_forget(extent);
	else
		hp_move_note_done(move, extent);
	if (move->is_locked)
		hp_sys(mlock, extent.start, hp_span_len(extent));
	return reason;
}

enum hp_reason hp_backend_data(struct hp_move *move)
{
	enum hp_reason reason = hp_record_check(move);

	hp_extents_foreach(extent, &move->movable)
		if (!reason)
			reason = move_extent(move, *extent);
	return reason;
}
