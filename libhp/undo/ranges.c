#include "libhp/undo/ranges.h"

#include <stdatomic.h>
#include <string.h>

#include "libhp/base/hash.h"
#include "libhp/base/sys.h"

#define SMALLEST_PAGE 4096
#define HASHED_LEN 1024 /* the headers, and usually the build id */

/* It is mapped with the first entry, and takes memory only as far as it is used. */
static struct table {
	struct hp_range ranges[HP_MAX_RANGES];
	/* A bit for each small page of a range that goes by page, and no longer has this one. */
	_Atomic uint8_t given_up[HP_MAX_RANGES][HP_MAX_RANGE_SIZE / SMALLEST_PAGE / 8];
} * table;
static atomic_uint nr_entries; /* ever used */
static struct hp_span claimed;
_Atomic uint64_t hp_ranges_filter[HP_FILTER_BITS / 64];

static struct hp_span load_span(const struct hp_span *span)
{
	uintptr_t end = __atomic_load_n(&span->end, __ATOMIC_SEQ_CST);

	return (struct hp_span){ __atomic_load_n(&span->start, __ATOMIC_SEQ_CST), end };
}

/* The end comes last, since it makes the span count. */
static void store_span(struct hp_span *place, struct hp_span span)
{
	for (uintptr_t page = span.start >> HP_HUGE_SHIFT; page << HP_HUGE_SHIFT < span.end; page++)
		hp_ranges_filter[page % HP_FILTER_BITS / 64] |= (uint64_t)1 << page % 64;
	__atomic_store_n(&place->end, 0, __ATOMIC_SEQ_CST);
	__atomic_store_n(&place->start, span.start, __ATOMIC_SEQ_CST);
	__atomic_store_n(&place->end, span.end, __ATOMIC_SEQ_CST);
}

struct hp_range *hp_ranges_next(struct hp_range *range, struct hp_span span)
{
	for (size_t i = range ? range - table->ranges + 1 : 0; i < nr_entries; i++)
		if (hp_span_overlaps(load_span(&table->ranges[i].span), span))
			return &table->ranges[i];
	return NULL;
}

bool hp_ranges_is_claimed(struct hp_span span)
{
	return hp_span_overlaps(load_span(&claimed), span);
}

/* A remap adds its ranges before it ends its claim, so asking in this order misses neither. */
bool hp_ranges_search(struct hp_span span)
{
	return hp_ranges_is_claimed(span) || hp_ranges_next(NULL, span);
}

void hp_range_forget(struct hp_range *range)
{
	__atomic_store_n(&range->span.end, 0, __ATOMIC_SEQ_CST);
}

void hp_ranges_forget(struct hp_span span)
{
	hp_ranges_foreach(range, span)
		if (hp_span_len(hp_range_first_kept(range, span)))
			hp_range_forget(range);
}

/* Another thread may fill the entry again meanwhile, for a library at another address. */
void hp_ranges_forget_unloaded(bool (*is_loaded)(uintptr_t header))
{
	hp_ranges_foreach(range, HP_EVERYWHERE) {
		uintptr_t end = load_span(&range->span).end, header = range->header;

		if (header && !is_loaded(header))
			__atomic_compare_exchange_n(&range->span.end, &end, 0, false,
						    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	}
}

void hp_ranges_claim(struct hp_span span)
{
	store_span(&claimed, span);
}

bool hp_ranges_have_room(size_t nr_runs, size_t len)
{
	size_t count = nr_runs + len / HP_MAX_RANGE_SIZE;

	hp_ranges_foreach(range, HP_EVERYWHERE)
		count++;
	return count <= HP_MAX_RANGES;
}

static uint64_t hash_header(uintptr_t addr)
{
	struct hp_hash hash = { 0 };

	if (!addr || !hp_sys_is_readable(addr))
		return 0;
	for (size_t i = 0; i < HASHED_LEN / sizeof(uint64_t); i++)
		hp_hash_add(&hash, ((const uint64_t *)addr)[i]);
	return hash.low;
}

static bool add_entry(struct hp_range range, struct hp_span span)
{
	size_t i = 0;

	while (i < nr_entries && table->ranges[i].span.end)
		i++;
	if (i == HP_MAX_RANGES)
		return false;
	if (i < nr_entries && table->ranges[i].goes_by_page)
		memset((void *)table->given_up[i], 0, sizeof(table->given_up[i]));
	range.span = (struct hp_span){ 0 };
	table->ranges[i] = range;
	store_span(&table->ranges[i].span, span);
	if (i == nr_entries)
		nr_entries++;
	return true;
}

bool hp_ranges_add(struct hp_range range)
{
	long addr = table ? (long)table :
			    hp_sys(mmap, 0, sizeof(*table), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (addr < 0)
		return false;
	table = (struct table *)addr;
	range.header_hash = hash_header(range.header);
	if (!range.header_hash)
		range.header = 0;
	for (struct hp_span rest = range.span; hp_span_len(rest);) {
		uintptr_t end = hp_round_down(rest.start, HP_HUGE_SIZE) + HP_MAX_RANGE_SIZE;

		if (!add_entry(range, hp_span_common(rest, (struct hp_span){ 0, end })))
			return false;
		rest.start = end;
	}
	return true;
}

/* Advice for one small page splits the mapping. Only a hugetlb mapping refuses that. */
bool hp_is_on_pool(uintptr_t addr)
{
	uintptr_t middle = hp_round_down(addr, HP_HUGE_SIZE) + HP_HUGE_SIZE / 2;
	long err = hp_sys(madvise, middle, 1, MADV_RANDOM);

	if (!err)
		hp_sys(madvise, middle, 1, MADV_NORMAL);
	return err && err != -ENOMEM;
}

bool hp_range_is_live(struct hp_range *range)
{
	bool is_live = (range->header && hash_header(range->header) == range->header_hash) ||
		       (range->on_pool ? hp_is_on_pool(range->span.start) : !range->header);

	if (!is_live)
		hp_range_forget(range);
	return is_live;
}

static size_t index_of(const struct hp_range *range, uintptr_t addr)
{
	return (addr - range->span.start) / SMALLEST_PAGE;
}

static bool is_given_up(const struct hp_range *range, uintptr_t addr)
{
	size_t page = index_of(range, addr);

	return range->goes_by_page &&
	       table->given_up[range - table->ranges][page / 8] >> page % 8 & 1;
}

struct hp_span hp_range_first_kept(const struct hp_range *range, struct hp_span span)
{
	struct hp_span within = hp_span_common(range->span, span), run = within;

	while (run.start < within.end && is_given_up(range, run.start))
		run.start += SMALLEST_PAGE;
	for (run.end = run.start; run.end < within.end && !is_given_up(range, run.end);)
		run.end += SMALLEST_PAGE;
	return run;
}

void hp_range_give_up(const struct hp_range *range, struct hp_span span)
{
	span = hp_span_common(range->span, span);
	for (uintptr_t at = span.start; at < span.end; at += SMALLEST_PAGE) {
		size_t page = index_of(range, at);

		table->given_up[range - table->ranges][page / 8] |= 1 << page % 8;
	}
}
