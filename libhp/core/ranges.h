/*
 * The table of address ranges that are no longer mapped from their file, with what is needed to
 * put them back. Unless they say otherwise, the functions need the lock.
 *
 * The loader unmaps libraries without telling anyone, so an entry may be stale: ask
 * hp_range_is_live() before acting on one.
 */
#ifndef HP_RANGES_H
#define HP_RANGES_H

#include "libhp/core/plan.h"

#define HP_MAX_RANGES 1024

struct hp_range {
	struct hp_span span; /* empty in a free slot */
	uintptr_t file_base; /* the address that file offset 0 would have */
	uint64_t file_id;    /* hp_file_id(); 0 for BSS */
	const char *path;    /* may be NULL */
	uintptr_t image_base;
	uint64_t image_id; /* hp_inode_id() of a shared image, or 0 */
	/* Constant bytes of the object, to tell whether it is still loaded; or 0. */
	uintptr_t witness;
	uint64_t witness_hash;
	int prot;
	bool on_pool; /* else anonymous */
};

/*
 * A bit for each huge page that ever held a range, modulo its size. It answers nearly every call of
 * a hook from one word, however many ranges there are.
 */
#define HP_FILTER_BITS 4096
extern __attribute__((visibility("hidden"))) _Atomic uint64_t hp_ranges_filter[HP_FILTER_BITS / 64];
bool hp_ranges_search(struct hp_span span);

/* Whether @span may overlap a range. No lock, no system call, and safe in a signal handler. */
static inline bool hp_ranges_touch(struct hp_span span)
{
	uintptr_t page = span.start >> HP_HUGE_SHIFT, last = (span.end - 1) >> HP_HUGE_SHIFT;
	uint64_t bits = hp_ranges_filter[page % HP_FILTER_BITS / 64] >> page % 64;

	if (page / 64 == last / 64 && !(bits & (((uint64_t)2 << (last - page) % 64) - 1)))
		return false;
	return hp_ranges_search(span);
}

/* Whether writable pool pages, or a shared image, were ever added. No lock either. */
bool hp_ranges_had_pool_data(void);
bool hp_ranges_had_image(void);

/* Makes hp_ranges_touch() true for @span while it is being remapped; an empty span ends that. */
void hp_ranges_claim(struct hp_span span);
/* Whether a remap of @nr_ranges would still leave slots for later splits. Drops stale entries. */
bool hp_ranges_have_room(size_t nr_ranges);
/* Replaces whatever it overlaps. */
void hp_ranges_add(const struct hp_range *range);
void hp_ranges_forget(struct hp_span span);
/* After the pool pages in @span were replaced with an anonymous copy. */
void hp_ranges_leave_pool(struct hp_span span);

/* The lowest range that overlaps @span, cut to it. False when there is none. */
bool hp_ranges_first(struct hp_span span, struct hp_range *range);

/* Visits the ranges in @within, in order and cut to it. The body may change the table. */
#define hp_ranges_foreach(range, within)                                        \
	for (struct hp_span rest_ = (within); hp_ranges_first(rest_, &(range)); \
	     rest_.start = (range).span.end)

#define HP_EVERYWHERE ((struct hp_span){ 0, UINTPTR_MAX })

void hp_range_set_witness(struct hp_range *range, uintptr_t addr);
bool hp_range_is_live(const struct hp_range *range);
/* Drops the stale entries in @span. */
void hp_ranges_verify(struct hp_span span);

#endif
