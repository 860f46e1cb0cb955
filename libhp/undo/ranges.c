/*
 * Two arrays, both of fixed size so that nothing is allocated:
 *
 *	entries: [ range A ] [ free ] [ range B ] ...	what a remap has added; never changed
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
 * Hooks use entries without a lock, while a remap in another thread may be looking for a free one.
 * So a hook pins an entry (raises nr_pins) while it uses it, and a remap fills only an entry that
 * is neither live nor pinned. Otherwise a slow hook could mark the pages of a newer range as gone.
 */
struct entry {
	atomic_bool is_live;
	atomic_bool has_changed; /* else all its states are still 0 */
	uint16_t initial;	 /* the state that all its pages began with */
	atomic_uint nr_pins;
	size_t first_state; /* an index into states[] */
	struct hp_range range;
};

_Atomic uint64_t hp_ranges_filter[HP_FILTER_BITS / 64];
static atomic_uint nr_entries; /* ever used */
static size_t nr_states_used;
static atomic_bool had_pool_data, had_image;
static atomic_uint flags_ever_set;
static struct hp_span claimed;
static struct entry entries[HP_MAX_RANGES] HP_BULK;
/* Each is stored as its difference (XOR) from the entry's initial state, so most cost no memory. */
static _Atomic uint16_t states[NR_STATES] HP_BULK;

static struct hp_span load_span(const struct hp_span *span)
{
	return (struct hp_span){ __atomic_load_n(&span->start, __ATOMIC_SEQ_CST),
				 __atomic_load_n(&span->end, __ATOMIC_SEQ_CST) };
}

static void unpin(struct entry *entry)
{
	entry->nr_pins--;
}

/* Pins @entry if it is live and overlaps @span. */
static bool pin(struct entry *entry, struct hp_span span)
{
	if (!entry->is_live || !hp_span_overlaps(load_span(&entry->range.span), span))
		return false;
	entry->nr_pins++;
	/* It may have been emptied and filled again before we pinned it. */
	if (entry->is_live && hp_span_overlaps(entry->range.span, span))
		return true;
	unpin(entry);
	return false;
}

static _Atomic uint16_t *state_at(const struct entry *entry, uintptr_t addr)
{
	return &states[entry->first_state + ((addr - entry->range.span.start) >> PAGE_SHIFT)];
}

static unsigned int state_of(const struct entry *entry, uintptr_t addr)
{
	return entry->initial ^ (entry->has_changed ? *state_at(entry, addr) : 0);
}

/* The first run in @span of pages that are there, have all of @wanted, and agree in @same. */
static struct hp_span first_run(const struct entry *entry, struct hp_span span, unsigned int wanted,
				unsigned int same, unsigned int *state)
{
	const unsigned int checked = wanted | HIDDEN | GONE;
	struct hp_span within = hp_span_common(entry->range.span, span), run = within;
	size_t stride = entry->has_changed ? (size_t)1 << PAGE_SHIFT : hp_span_len(within);

	while (run.start < within.end &&
	       ((*state = state_of(entry, run.start)) & checked) != wanted)
		run.start += stride;
	run.end = run.start + stride;
	while (run.end < within.end && !((state_of(entry, run.end) ^ *state) & (checked | same)))
		run.end += stride;
	return hp_span_common(run, within);
}

static bool find_first(struct hp_span span, unsigned int wanted, unsigned int same,
		       struct hp_range *range)
{
	bool has_found = false;

	for (struct entry *entry = entries, *end = entries + nr_entries; entry < end; entry++) {
		unsigned int state = 0;
		struct hp_span run;

		if (!pin(entry, span))
			continue;
		run = first_run(entry, span, wanted, same, &state);
		if (hp_span_len(run)) {
			*range = entry->range;
			range->span = run;
			range->prot = (int)(state & PROTECTION);
			range->on_pool = state & ON_POOL;
			/* From here on, look only for a run at a lower address. */
			span.end = run.start;
			has_found = true;
		}
		unpin(entry);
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

static void change_page(struct entry *entry, uintptr_t addr, struct change change)
{
	uint16_t stored = state_of(entry, addr) ^ entry->initial;
	unsigned int old, new;

	do {
		old = stored ^ entry->initial;
		new = (old & ~change.mask) | change.value;
		if ((old & change.wanted) != change.wanted || new == old)
			return;
		if (!entry->has_changed)
			entry->has_changed = true;
	} while (!atomic_compare_exchange_weak(state_at(entry, addr), &stored,
					       new ^ entry->initial));
}

static void change_pages(struct hp_span span, struct change change)
{
	for (struct entry *entry = entries, *end = entries + nr_entries; entry < end; entry++) {
		struct hp_span pages;

		if (!pin(entry, span))
			continue;
		pages = hp_span_common(entry->range.span, span);
		/* When all of a range goes at once, its entry is free again. */
		if (change.value & GONE && !change.wanted &&
		    hp_span_len(pages) == hp_span_len(entry->range.span))
			entry->is_live = false;
		else
			for (; pages.start < pages.end; pages.start += (size_t)1 << PAGE_SHIFT)
				change_page(entry, pages.start, change);
		unpin(entry);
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

void hp_ranges_end_hiding(struct hp_span span, bool is_gone)
{
	unsigned int gone = is_gone ? GONE : 0;

	change_pages(span, (struct change){ HIDDEN, HIDDEN | gone, gone });
}

void hp_ranges_forget_unloaded(bool (*is_loaded)(uintptr_t header))
{
	for (struct entry *entry = entries, *end = entries + nr_entries; entry < end; entry++) {
		if (!pin(entry, HP_EVERYWHERE))
			continue;
		if (entry->range.header && !is_loaded(entry->range.header))
			entry->is_live = false;
		unpin(entry);
	}
}

static bool is_taken(const struct entry *entry)
{
	return entry->is_live || entry->nr_pins;
}

static struct hp_span states_of(const struct entry *entry)
{
	size_t count = hp_span_len(entry->range.span) >> PAGE_SHIFT;

	return (struct hp_span){ entry->first_state, entry->first_state + count };
}

/* The index of @count free states in a row; NR_STATES when there are none. */
static size_t find_states(size_t count)
{
	struct hp_span wanted = { 0, count };

	for (bool has_moved = true; has_moved && wanted.end <= NR_STATES;) {
		has_moved = false;
		for (const struct entry *entry = entries; entry < entries + nr_entries; entry++) {
			if (!is_taken(entry) || !hp_span_overlaps(states_of(entry), wanted))
				continue;
			wanted = (struct hp_span){ states_of(entry).end,
						   states_of(entry).end + count };
			has_moved = true;
		}
	}
	return wanted.end <= NR_STATES ? wanted.start : NR_STATES;
}

/* Also frees the entries whose pages have all gone, one after the other. */
static size_t count_free_entries(void)
{
	size_t nr_free = HP_MAX_RANGES - nr_entries;

	for (struct entry *entry = entries; entry < entries + nr_entries; entry++) {
		struct hp_span own = states_of(entry);
		size_t next = own.start;

		if (entry->is_live && entry->has_changed) {
			while (next < own.end && states[next] & GONE)
				next++;
			if (next == own.end)
				entry->is_live = false;
		}
		nr_free += !is_taken(entry);
	}
	return nr_free;
}

bool hp_ranges_have_room(size_t nr_ranges, size_t len)
{
	return count_free_entries() >= nr_ranges && find_states(len >> PAGE_SHIFT) < NR_STATES;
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
	struct entry *entry = entries;

	hp_ranges_forget(range->span);
	first_state = find_states(hp_span_len(range->span) >> PAGE_SHIFT);
	while (entry < entries + nr_entries && is_taken(entry))
		entry++;
	if (entry == entries + HP_MAX_RANGES || first_state == NR_STATES)
		return false;
	entry->range = *range;
	entry->first_state = first_state;
	entry->initial = (range->prot & PROTECTION) | (range->on_pool ? ON_POOL : 0) |
			 (is_locked ? HP_LOCKED : 0);
	entry->has_changed = false;
	clear_states(states_of(entry));
	had_pool_data |= range->on_pool && range->is_data;
	had_image |= range->image_id != 0;
	flags_ever_set |= entry->initial & HP_LOCKED;
	filter_add(range->span);
	entry->is_live = true;
	if (entry == entries + nr_entries)
		nr_entries++;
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
