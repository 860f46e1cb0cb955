#include "libhp/base/anon.h"

#include "libhp/base/sys.h"

long hp_anon_map(size_t len)
{
	long start = hp_sys(mmap, 0, len + HP_HUGE_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long aligned;

	if (start < 0)
		return start;
	aligned = (long)hp_round_up(start, HP_HUGE_SIZE);
	if (aligned > start)
		hp_sys(munmap, start, aligned - start);
	hp_sys(munmap, aligned + len, start + HP_HUGE_SIZE - aligned);
	hp_sys(madvise, aligned, len, MADV_HUGEPAGE);
	return aligned;
}

long hp_anon_move(uintptr_t from, struct hp_span to)
{
	size_t len = hp_span_len(to);
	long addr = hp_sys(mremap, from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, to.start);

	return addr < 0 ? addr : 0;
}
