#include "libhp/core/ranges.h"

#include <stdatomic.h>

#include "libhp/core/hash.h"
#include "libhp/core/sys.h"

#define WITNESS_LEN 1024 /* the headers, and usually the build id */

_Atomic uint64_t hp_ranges_filter[HP_FILTER_BITS / 64];
static atomic_uint nr_slots;   /* ever used */
static atomic_uint generation; /* odd while the table changes */
static atomic_bool had_pool_data, had_image;
static struct hp_span claimed;
static struct hp_range slots[HP_MAX_RANGES] HP_BULK;

static void filter_add(struct hp_span span)
{
	for (uintptr_t page = span.start >> HP_HUGE_SHIFT; page << HP_HUGE_SHIFT < span.end; page++)
		hp_ranges_filter[page % HP_FILTER_BITS / 64] |= (uint64_t)1 << page % 64;
}

static struct hp_span load_span(const struct hp_span *span)
{
	return (struct hp_span){ __atomic_load_n(&span->start, __ATOMIC_ACQUIRE),
				 __atomic_load_n(&span->end, __ATOMIC_ACQUIRE) };
}

bool hp_ranges_search(struct hp_span span)
{
	unsigned int before = generation;

	if (hp_span_overlaps(load_span(&claimed), span))
		return true;
	for (unsigned int i = 0, count = nr_slots; i < count; i++)
		if (hp_span_overlaps(load_span(&slots[i].span), span))
			return true;
	/* A reader never waits: when a writer got in its way, the caller looks under the lock. */
	return before % 2 || before != generation;
}

bool hp_ranges_had_pool_data(void)
{
	return had_pool_data;
}

bool hp_ranges_had_image(void)
{
	return had_image;
}

static void next_generation(void)
{
	generation++;
	atomic_thread_fence(memory_order_seq_cst);
}

void hp_ranges_claim(struct hp_span span)
{
	next_generation();
	claimed = span;
	filter_add(span);
	next_generation();
}

/* Pool pages come first: without an entry, a 4 KiB operation on them fails. */
static void insert(const struct hp_range *range)
{
	unsigned int i = 0;

	while (i < nr_slots && hp_span_len(slots[i].span))
		i++;
	if (i >= (range->on_pool ? HP_MAX_RANGES : HP_MAX_RANGES / 4 * 3))
		return;
	slots[i] = *range;
	if (i == nr_slots)
		nr_slots++;
	filter_add(range->span);
}

static bool continues(const struct hp_range *a, const struct hp_range *b)
{
	return hp_span_len(a->span) &&
	       (a->span.end == b->span.start || b->span.end == a->span.start) &&
	       a->file_id == b->file_id && a->file_base == b->file_base &&
	       a->image_id == b->image_id && a->witness_hash == b->witness_hash &&
	       a->prot == b->prot && a->on_pool == b->on_pool;
}

/* Or a program that protects and unprotects page after page would fill the table. */
static void insert_joined(struct hp_range range)
{
	for (unsigned int i = 0; i < nr_slots && !range.on_pool; i++) {
		if (!continues(&slots[i], &range))
			continue;
		if (slots[i].span.start < range.span.start)
			range.span.start = slots[i].span.start;
		else
			range.span.end = slots[i].span.end;
		slots[i].span.end = 0;
	}
	insert(&range);
}

static void cut_out(struct hp_span span)
{
	for (unsigned int i = 0; i < nr_slots; i++) {
		struct hp_range tail = slots[i];

		if (!hp_span_overlaps(tail.span, span))
			continue;
		slots[i].span.end = span.start;
		tail.span.start = span.end;
		if (hp_span_len(tail.span))
			insert(&tail);
	}
}

void hp_ranges_add(const struct hp_range *range)
{
	if (range->on_pool && range->prot & PROT_WRITE)
		had_pool_data = true;
	if (range->image_id)
		had_image = true;
	next_generation();
	cut_out(range->span);
	insert_joined(*range);
	next_generation();
}

void hp_ranges_forget(struct hp_span span)
{
	next_generation();
	cut_out(span);
	next_generation();
}

void hp_ranges_leave_pool(struct hp_span span)
{
	struct hp_range range;

	hp_ranges_foreach(range, span) {
		range.on_pool = false;
		/* BSS is anonymous by nature. */
		if (range.file_id)
			hp_ranges_add(&range);
		else
			hp_ranges_forget(range.span);
	}
}

bool hp_ranges_first(struct hp_span span, struct hp_range *range)
{
	const struct hp_range *lowest = NULL;

	for (unsigned int i = 0; i < nr_slots; i++)
		if (hp_span_overlaps(slots[i].span, span) &&
		    (!lowest || slots[i].span.start < lowest->span.start))
			lowest = &slots[i];
	if (!lowest)
		return false;
	*range = *lowest;
	range->span = hp_span_common(lowest->span, span);
	return true;
}

bool hp_ranges_have_room(size_t nr_ranges)
{
	size_t nr_used = 0;

	if (nr_slots >= HP_MAX_RANGES / 16)
		hp_ranges_verify(HP_EVERYWHERE);
	for (unsigned int i = 0; i < nr_slots; i++)
		nr_used += hp_span_len(slots[i].span) > 0;
	return nr_used + nr_ranges <= HP_MAX_RANGES / 2;
}

static uint64_t hash_witness(uintptr_t addr)
{
	struct hp_hash hash = { 0 };

	if (!addr || !hp_sys_is_readable(addr))
		return 0;
	for (size_t i = 0; i < WITNESS_LEN / sizeof(uint64_t); i++)
		hp_hash_add(&hash, ((const uint64_t *)addr)[i]);
	return hash.low;
}

void hp_range_set_witness(struct hp_range *range, uintptr_t addr)
{
	range->witness_hash = hash_witness(addr);
	range->witness = range->witness_hash ? addr : 0;
}

/* Only a hugetlb mapping refuses to be split in the middle of a huge page. */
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
	return hash_witness(range->witness) == range->witness_hash;
}

void hp_ranges_verify(struct hp_span span)
{
	struct hp_range range;

	hp_ranges_foreach(range, span)
		if (!hp_range_is_live(&range))
			hp_ranges_forget(range.span);
}
