/*
 * Two arrays, both of fixed size so that nothing is allocated:
 *
 *	slots:   [ range A ] [ free ] [ range B ] ...	what a remap has added; never changed
 *	states:  [ A A A A A A ] [ B B B ] ...		one for each 4 KiB page; changed atomically
 *
 * So a hook never has to split an entry. When a program unmaps a page in the middle of a range,
 * that page's state says GONE, and a search returns the runs on either side of it.
 */
#include "libhp/undo/ranges.h"

#include <stdatomic.h>
#include <sys/mman.h>

#define PAGE_SHIFT 12 /* the smallest base page */
#define NR_STATES ((size_t)HP_MAX_HUGE_PAGES << (HP_HUGE_SHIFT - PAGE_SHIFT))

/* The state of a page, besides enum hp_page_flag. */
enum {
	PROTECTION = PROT_READ | PROT_WRITE | PROT_EXEC | 0x10, /* with arm64's PROT_BTI */
	ON_POOL = 0x08,
	HIDDEN = 0x40, /* a call that may unmap it is under way */
	GONE = 0x80    /* unmapped, replaced, or back on its file */
};

/*
 * Hooks use slots without a lock, while a remap in another thread may be looking for a free one. So
 * a hook pins a slot while it uses it, and a remap fills only a slot that is neither live nor
 * pinned. Otherwise a late hook could mark the pages of the next range as gone.
 */
struct slot {
	atomic_bool is_live;
	atomic_bool has_changed; /* else all its states are still 0 */
	uint16_t initial;	 /* the state that all its pages began with */
	atomic_uint nr_pins;
	size_t first_state; /* an index into states[] */
	struct hp_range range;
};

_Atomic uint64_t hp_ranges_filter[HP_FILTER_BITS / 64];
static atomic_uint nr_slots; /* ever used */
static size_t nr_states_used;
static atomic_bool had_pool_data, had_image;
static atomic_uint flags_ever_set;
static struct hp_span claimed;
static struct slot slots[HP_MAX_RANGES] HP_BULK;
/* Each is stored as its difference (XOR) from the slot's initial state, so most cost no memory. */
static _Atomic uint16_t states[NR_STATES] HP_BULK;

static struct hp_span load_span(const struct hp_span *span)
{
	return (struct hp_span){ __atomic_load_n(&span->start, __ATOMIC_SEQ_CST),
				 __atomic_load_n(&span->end, __ATOMIC_SEQ_CST) };
}

static void unpin(struct slot *slot)
{
	slot->nr_pins--;
}

/* Pins @slot if it is live and overlaps @span. */
static bool pin(struct slot *slot, struct hp_span span)
{
	if (!slot->is_live || !hp_span_overlaps(load_span(&slot->range.span), span))
		return false;
	slot->nr_pins++;
	/* It may have been emptied and filled again before the pin took hold. */
	if (slot->is_live && hp_span_overlaps(slot->range.span, span))
		return true;
	unpin(slot);
	return false;
}

static _Atomic uint16_t *state_at(const struct slot *slot, uintptr_t addr)
{
	return &states[slot->first_state + ((addr - slot->range.span.start) >> PAGE_SHIFT)];
}

static unsigned int state_of(const struct slot *slot, uintptr_t addr)
{
	return slot->initial ^ (slot->has_changed ? *state_at(slot, addr) : 0);
}

/* The first run in @span of pages that are there, have all of @wanted, and agree in @same. */
static struct hp_span first_run(const struct slot *slot, struct hp_span span, unsigned int wanted,
				unsigned int same, unsigned int *state)
{
	const unsigned int checked = wanted | HIDDEN | GONE;
	struct hp_span within = hp_span_common(slot->range.span, span), run = within;
	size_t step = slot->has_changed ? (size_t)1 << PAGE_SHIFT : hp_span_len(within);

	while (run.start < within.end && ((*state = state_of(slot, run.start)) & checked) != wanted)
		run.start += step;
	run.end = run.start + step;
	while (run.end < within.end && !((state_of(slot, run.end) ^ *state) & (checked | same)))
		run.end += step;
	return hp_span_common(run, within);
}

static bool find_first(struct hp_span span, unsigned int wanted, unsigned int same,
		       struct hp_range *range)
{
	bool has_found = false;

	for (struct slot *slot = slots, *end = slots + nr_slots; slot < end; slot++) {
		unsigned int state = 0;
		struct hp_span run;

		if (!pin(slot, span))
			continue;
		run = first_run(slot, span, wanted, same, &state);
		if (hp_span_len(run)) {
			*range = slot->range;
			range->span = run;
			range->prot = (int)(state & PROTECTION);
			range->on_pool = state & ON_POOL;
			/* Only a lower run can still win. */
			span.end = run.start;
			has_found = true;
		}
		unpin(slot);
	}
	return has_found;
}

bool hp_ranges_first(struct hp_span span, struct hp_range *range)
{
	return find_first(span, 0, PROTECTION | ON_POOL, range);
}

struct hp_span hp_ranges_first_with(struct hp_span span, enum hp_page_flag flag)
{
	struct hp_range range;

	return flags_ever_set & flag && find_first(span, flag, 0, &range) ? range.span :
									    (struct hp_span){ 0 };
}

bool hp_ranges_is_claimed(struct hp_span span)
{
	return hp_span_overlaps(load_span(&claimed), span);
}

/* A remap adds its ranges before it ends its claim, so asking in this order misses neither. */
bool hp_ranges_search(struct hp_span span)
{
	struct hp_range range;

	return hp_ranges_is_claimed(span) || hp_ranges_first(span, &range);
}

static void filter_add(struct hp_span span)
{
	for (uintptr_t page = span.start >> HP_HUGE_SHIFT; page << HP_HUGE_SHIFT < span.end; page++)
		hp_ranges_filter[page % HP_FILTER_BITS / 64] |= (uint64_t)1 << page % 64;
}

void hp_ranges_claim(struct hp_span span)
{
	filter_add(span);
	__atomic_store_n(&claimed.end, 0, __ATOMIC_SEQ_CST);
	__atomic_store_n(&claimed.start, span.start, __ATOMIC_SEQ_CST);
	__atomic_store_n(&claimed.end, span.end, __ATOMIC_SEQ_CST);
}

/* In the pages that have all of @wanted, gives the bits of @mask the values in @value. */
struct change {
	unsigned int wanted, mask, value;
};

static void change_page(struct slot *slot, uintptr_t addr, struct change change)
{
	uint16_t stored = state_of(slot, addr) ^ slot->initial;
	unsigned int old, new;

	do {
		old = stored ^ slot->initial;
		new = (old & ~change.mask) | change.value;
		if ((old & change.wanted) != change.wanted || new == old)
			return;
		if (!slot->has_changed)
			slot->has_changed = true;
	} while (!atomic_compare_exchange_weak(state_at(slot, addr), &stored, new ^ slot->initial));
}

static void change_pages(struct hp_span span, struct change change)
{
	for (struct slot *slot = slots, *end = slots + nr_slots; slot < end; slot++) {
		struct hp_span pages;

		if (!pin(slot, span))
			continue;
		pages = hp_span_common(slot->range.span, span);
		/* When all of a range goes at once, its slot is free again. */
		if (change.value & GONE && !change.wanted &&
		    hp_span_len(pages) == hp_span_len(slot->range.span))
			slot->is_live = false;
		else
			for (; pages.start < pages.end; pages.start += (size_t)1 << PAGE_SHIFT)
				change_page(slot, pages.start, change);
		unpin(slot);
	}
}

void hp_ranges_note_protection(struct hp_span span, int prot)
{
	change_pages(span, (struct change){ 0, PROTECTION, prot & PROTECTION });
}

void hp_ranges_note_flag(struct hp_span span, enum hp_page_flag flag, bool is_set)
{
	if (is_set)
		flags_ever_set |= flag;
	if (flags_ever_set & flag)
		change_pages(span, (struct change){ 0, flag, is_set ? flag : 0 });
}

void hp_ranges_note_fork(void)
{
	hp_ranges_note_flag(HP_EVERYWHERE, HP_LOCKED, false);
	if (flags_ever_set & HP_DONTFORK)
		change_pages(HP_EVERYWHERE, (struct change){ HP_DONTFORK, GONE, GONE });
}

void hp_ranges_note_anonymous(struct hp_span span)
{
	change_pages(span, (struct change){ 0, ON_POOL, 0 });
}

void hp_ranges_forget(struct hp_span span)
{
	change_pages(span, (struct change){ 0, GONE, GONE });
}

void hp_ranges_hide(struct hp_span span)
{
	change_pages(span, (struct change){ 0, HIDDEN, HIDDEN });
}

void hp_ranges_settle(struct hp_span span, bool is_gone)
{
	unsigned int gone = is_gone ? GONE : 0;

	change_pages(span, (struct change){ HIDDEN, HIDDEN | gone, gone });
}

void hp_ranges_forget_unloaded(bool (*is_loaded)(uintptr_t header))
{
	for (struct slot *slot = slots, *end = slots + nr_slots; slot < end; slot++) {
		if (!pin(slot, HP_EVERYWHERE))
			continue;
		if (slot->range.header && !is_loaded(slot->range.header))
			slot->is_live = false;
		unpin(slot);
	}
}

static bool is_taken(const struct slot *slot)
{
	return slot->is_live || slot->nr_pins;
}

static struct hp_span states_of(const struct slot *slot)
{
	size_t count = hp_span_len(slot->range.span) >> PAGE_SHIFT;

	return (struct hp_span){ slot->first_state, slot->first_state + count };
}

/* The index of @count free states in a row; NR_STATES when there are none. */
static size_t find_states(size_t count)
{
	struct hp_span wanted = { 0, count };

	for (bool has_moved = true; has_moved && wanted.end <= NR_STATES;) {
		has_moved = false;
		for (const struct slot *slot = slots; slot < slots + nr_slots; slot++) {
			if (!is_taken(slot) || !hp_span_overlaps(states_of(slot), wanted))
				continue;
			wanted = (struct hp_span){ states_of(slot).end,
						   states_of(slot).end + count };
			has_moved = true;
		}
	}
	return wanted.end <= NR_STATES ? wanted.start : NR_STATES;
}

/* Also frees the slots whose pages have all gone, one after the other. */
static size_t count_free_slots(void)
{
	size_t nr_free = HP_MAX_RANGES - nr_slots;

	for (struct slot *slot = slots; slot < slots + nr_slots; slot++) {
		struct hp_span own = states_of(slot);
		size_t next = own.start;

		if (slot->is_live && slot->has_changed) {
			while (next < own.end && states[next] & GONE)
				next++;
			if (next == own.end)
				slot->is_live = false;
		}
		nr_free += !is_taken(slot);
	}
	return nr_free;
}

bool hp_ranges_have_room(size_t nr_ranges, size_t len)
{
	return count_free_slots() >= nr_ranges && find_states(len >> PAGE_SHIFT) < NR_STATES;
}

/* States that were never used are 0 already, and reading them would map their pages. */
static void clear_states(struct hp_span own)
{
	for (size_t i = own.start; i < own.end && i < nr_states_used; i++)
		if (states[i])
			states[i] = 0;
	if (own.end > nr_states_used)
		nr_states_used = own.end;
}

bool hp_ranges_add(const struct hp_range *range, bool is_locked)
{
	size_t first_state;
	struct slot *slot = slots;

	hp_ranges_forget(range->span);
	first_state = find_states(hp_span_len(range->span) >> PAGE_SHIFT);
	while (slot < slots + nr_slots && is_taken(slot))
		slot++;
	if (slot == slots + HP_MAX_RANGES || first_state == NR_STATES)
		return false;
	slot->range = *range;
	slot->first_state = first_state;
	slot->initial = (range->prot & PROTECTION) | (range->on_pool ? ON_POOL : 0) |
			(is_locked ? HP_LOCKED : 0);
	slot->has_changed = false;
	clear_states(states_of(slot));
	had_pool_data |= range->on_pool && range->is_data;
	had_image |= range->image_id != 0;
	flags_ever_set |= slot->initial & HP_LOCKED;
	filter_add(range->span);
	slot->is_live = true;
	if (slot == slots + nr_slots)
		nr_slots++;
	return true;
}

bool hp_ranges_had_pool_data(void)
{
	return had_pool_data;
}

bool hp_ranges_had_image(void)
{
	return had_image;
}
