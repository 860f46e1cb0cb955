#include "libhp/undo/plugs.h"

#include <stdatomic.h>

#include "libhp/base/lock.h"
#include "libhp/base/sys.h"

/* A plug is in the table from before it is mapped until after it is unmapped. */
static struct {
	_Atomic uintptr_t start, end;
} plugs[HP_MAX_PLUGS] HP_BULK;
atomic_size_t hp_nr_plugs;
/*
 * Raised after mmap() and lowered before munmap(), so that a child that is forked in between never
 * unmaps something that is not a plug. Needs the restore lock.
 */
static atomic_size_t nr_mapped;
static uintptr_t owner;

static struct hp_span plug_at(size_t index)
{
	return (struct hp_span){ plugs[index].start, plugs[index].end };
}

/* Another thread may have taken the gap. Before Linux 4.17 the address is only a hint. */
static bool map_plug(struct hp_span gap)
{
	long addr =
		hp_sys(mmap, gap.start, hp_span_len(gap), PROT_NONE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);

	if (addr >= 0 && (uintptr_t)addr != gap.start)
		hp_sys(munmap, addr, hp_span_len(gap));
	return (uintptr_t)addr == gap.start;
}

static bool map_plugs(void)
{
	while (nr_mapped < hp_nr_plugs) {
		if (!map_plug(plug_at(nr_mapped)))
			return false;
		/* After mlockall(), plugs would use up what the program may lock. */
		if (++nr_mapped == 1 && hp_sys_is_locked(plugs[0].start, 1))
			return false;
	}
	return true;
}

static void unmap_plugs(void)
{
	while (nr_mapped) {
		struct hp_span plug = plug_at(--nr_mapped);

		hp_sys(munmap, plug.start, hp_span_len(plug));
	}
	hp_nr_plugs = 0;
}

void hp_plugs_insert(const struct hp_span *gaps, size_t count)
{
	struct hp_held_lock held = hp_lock_take(HP_RESTORE_LOCK);

	if (!hp_nr_plugs) {
		for (size_t i = 0; i < count; i++) {
			plugs[i].start = gaps[i].start;
			plugs[i].end = gaps[i].end;
		}
		owner = hp_this_thread();
		hp_nr_plugs = count;
		if (!map_plugs())
			unmap_plugs();
	}
	hp_lock_drop(held);
}

bool hp_plugs_remove(void)
{
	struct hp_held_lock held;
	bool were_own;

	if (!hp_nr_plugs)
		return false;
	held = hp_lock_take(HP_RESTORE_LOCK);
	were_own = hp_nr_plugs && owner == hp_this_thread();
	unmap_plugs();
	hp_lock_drop(held);
	return were_own;
}

void hp_plugs_clear(struct hp_span span)
{
	for (size_t i = 0; i < hp_nr_plugs; i++)
		if (hp_span_overlaps(plug_at(i), span))
			hp_plugs_remove();
}
