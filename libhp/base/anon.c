#include "libhp/base/anon.h"

#include "libhp/base/sys.h"

static long map_anonymous(size_t len, int prot)
{
	long start = hp_sys(mmap, 0, len + HP_HUGE_SIZE, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long aligned;

	if (start < 0)
		return start;
	aligned = (long)hp_round_up(start, HP_HUGE_SIZE);
	if (aligned > start)
		hp_sys(munmap, start, aligned - start);
	hp_sys(munmap, aligned + len, start + HP_HUGE_SIZE - aligned);
	return aligned;
}

long hp_map_aligned(size_t len, int prot, int flags, int fd, uint64_t offset)
{
	long room = map_anonymous(len, PROT_NONE), addr;

	if (room < 0)
		return room;
	addr = hp_sys(mmap, room, len, prot, flags | MAP_FIXED, fd, offset);
	if (addr < 0)
		hp_sys(munmap, room, len);
	return addr;
}

long hp_anon_map(size_t len)
{
	long addr = map_anonymous(len, PROT_READ | PROT_WRITE);

	if (addr >= 0)
		hp_sys(madvise, addr, len, MADV_HUGEPAGE);
	return addr;
}

long hp_anon_move(uintptr_t from, struct hp_span to)
{
	size_t len = hp_span_len(to);
	long addr = hp_sys(mremap, from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, to.start);

	return addr < 0 ? addr : 0;
}
