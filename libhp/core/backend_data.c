/*
 * Writable segments. They are copied from memory, since relocation has changed them, and only while
 * nothing else can write to them.
 */
#include <string.h>

#include "libhp/core/anon.h"
#include "libhp/core/backend.h"
#include "libhp/core/hugetlb.h"
#include "libhp/core/sys.h"

/* A larger BSS is often sparse, and making all of it present could exhaust the memory. */
#define EAGER_BSS_MAX (32 << 20)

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

static enum hp_reason copy_to_thp(struct hp_job *job, struct hp_span span)
{
	size_t len = hp_span_len(span);
	uintptr_t copy = 0;
	enum hp_reason reason = hp_anon_map_huge(len, &copy);

	if (reason)
		return reason;
	memcpy((void *)copy, (void *)span.start, len);
	if (!move_back(copy, span))
		return HP_REFUSED;
	hp_job_record(job, span, (struct hp_range){ 0 });
	return HP_OK;
}

static enum hp_reason advise_bss(struct hp_span bss)
{
	if (hp_thp_is_off())
		return HP_THP_OFF;
	if (!hp_thp_is_2mib() || hp_sys(madvise, bss.start, hp_span_len(bss), MADV_HUGEPAGE))
		return HP_THP_UNSUPPORTED;
	return HP_LAZY_BSS;
}

enum hp_reason hp_backend_data_copy(struct hp_job *job)
{
	const struct hp_segment *segment = job->segment;
	struct hp_span eager = segment->movable, bss = segment->movable;
	enum hp_reason reason = HP_OK;

	if (segment->nr_parts)
		bss.start = hp_round_up(segment->parts[0].span.end, HP_HUGE_SIZE);
	if (hp_span_len(bss) <= EAGER_BSS_MAX)
		return copy_to_thp(job, eager);
	eager.end = bss.start;
	if (hp_span_len(eager))
		reason = copy_to_thp(job, eager);
	return reason ? reason : advise_bss(bss);
}

/*
 * Private pool pages with a reservation, all present: under a cgroup limit mmap() succeeds, and a
 * later fault would be SIGBUS. A failure may leave @addr unreadable.
 */
static long map_present(uintptr_t addr, size_t len)
{
	long start = hp_sys(mmap, addr, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | HP_FLAG_HUGE_2MB |
				    MAP_POPULATE | (addr ? MAP_FIXED : 0),
			    -1, 0);

	/* Populating stops at the first page that fails. */
	if (start < 0 || hp_page_is_present(start + len - HP_HUGE_SIZE))
		return start;
	if (addr)
		hp_sys(mprotect, start, len, PROT_NONE);
	else
		hp_sys(munmap, start, len);
	return -ENOSPC;
}

/* Before Linux 5.16, mremap() of pool pages unmaps the target and then fails: map in place. */
enum hp_reason hp_backend_data_pool(struct hp_job *job)
{
	struct hp_span span = job->segment->movable;
	size_t len = hp_span_len(span);
	long addr, copy;

	addr = map_present(0, len);
	if (addr < 0)
		return hp_hugetlb_diagnose(addr, len);
	hp_sys(munmap, addr, len);
	copy = hp_anon_map(len);
	if (copy < 0)
		return HP_REFUSED;
	memcpy((void *)copy, (void *)span.start, len);
	addr = map_present(span.start, len);
	if (addr < 0) {
		move_back(copy, span);
		return hp_hugetlb_diagnose(addr, len);
	}
	memcpy((void *)span.start, (void *)copy, len);
	hp_sys(munmap, copy, len);
	hp_job_record(job, span, (struct hp_range){ .on_pool = true });
	return HP_OK;
}
