#include "libhp/undo/stale.h"

#include "libhp/base/hash.h"
#include "libhp/base/sys.h"

#define HASHED_LEN 1024 /* the headers, and usually the build id */

static uint64_t hash_header(uintptr_t addr)
{
	struct hp_hash hash = { 0 };

	if (!addr || !hp_sys_is_readable(addr))
		return 0;
	for (size_t i = 0; i < HASHED_LEN / sizeof(uint64_t); i++)
		hp_hash_add(&hash, ((const uint64_t *)addr)[i]);
	return hash.low;
}

void hp_range_set_header(struct hp_range *range, uintptr_t addr)
{
	range->header_hash = hash_header(addr);
	range->header = range->header_hash ? addr : 0;
}

/* Advice for one small page splits the mapping. Only a hugetlb mapping refuses that. */
static bool is_hugetlb(uintptr_t addr)
{
	uintptr_t middle = hp_round_down(addr, HP_HUGE_SIZE) + HP_HUGE_SIZE / 2;
	long err = hp_sys(madvise, middle, 1, MADV_RANDOM);

	if (!err)
		hp_sys(madvise, middle, 1, MADV_NORMAL);
	return err && err != -ENOMEM;
}

bool hp_range_is_live(const struct hp_range *range)
{
	if (range->on_pool)
		return is_hugetlb(range->span.start);
	return hash_header(range->header) == range->header_hash;
}

void hp_ranges_verify(struct hp_span span)
{
	struct hp_range range;

	hp_ranges_foreach(range, span)
		if (!hp_range_is_live(&range))
			hp_ranges_forget(range.span);
}
