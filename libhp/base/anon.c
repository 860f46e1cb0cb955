#include "libhp/base/anon.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define LARGEST_BASE_PAGE 65536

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

/* mincore() would tell more directly, but systemd's usual filter for services kills for it. */
static __attribute__((noinline)) bool faults_when_written(uintptr_t addr)
{
	struct rusage before = { 0 }, after = { 0 };
	long err = hp_sys(getrusage, RUSAGE_THREAD, &before);

	*(volatile char *)addr = 0;
	return err || hp_sys(getrusage, RUSAGE_THREAD, &after) ||
	       after.ru_minflt != before.ru_minflt;
}

/* Only a huge page makes the far end present when the near end is written. */
static bool fault_in_huge(uintptr_t page)
{
	/* The first call also brings the function's own code in, which would count as a fault. */
	faults_when_written(page);
	return !faults_when_written(page + HP_HUGE_SIZE - LARGEST_BASE_PAGE);
}

enum hp_reason hp_anon_map_huge(size_t len, uintptr_t *addr)
{
	long start = hp_anon_map(len);

	if (start < 0)
		return HP_REFUSED;
	for (size_t done = 0; done < len; done += HP_HUGE_SIZE) {
		if (fault_in_huge(start + done))
			continue;
		hp_sys(munmap, start, len);
		if (hp_thp_is_off())
			return HP_THP_OFF;
		return hp_thp_is_2mib() ? HP_THP_SHORT : HP_THP_UNSUPPORTED;
	}
	*addr = start;
	return HP_OK;
}

long hp_anon_move(uintptr_t from, struct hp_span to)
{
	size_t len = hp_span_len(to);
	long addr = hp_sys(mremap, from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, to.start);

	return addr < 0 ? addr : 0;
}

static bool find_never(char *line, void *is_never)
{
	*(bool *)is_never = hp_string_starts(strchrnul(line, '['), "[never]");
	return false;
}

bool hp_thp_is_off(void)
{
	bool is_never = false;

	hp_proc_lines("/sys/kernel/mm/transparent_hugepage/enabled", find_never, &is_never);
	return is_never || hp_sys(prctl, PR_GET_THP_DISABLE) == 1;
}

bool hp_thp_is_2mib(void)
{
	long size = hp_proc_number("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size");

	return size < 0 || size == (long)HP_HUGE_SIZE;
}
