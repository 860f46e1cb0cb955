/*
 * Spans, and the arithmetic of whole huge pages. A span is any interval of addresses. Two kinds
 * have a name of their own: an extent is made of whole huge pages (libhp/plan/extents.h), and a
 * range has been remapped and needs the hooks (libhp/undo/ranges.h).
 */
#ifndef HP_BASE_SPAN_H
#define HP_BASE_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HP_HUGE_SHIFT 21
#define HP_HUGE_SIZE ((size_t)1 << HP_HUGE_SHIFT)
/* For large static buffers. They are linked last, so that an idle runtime dirties one page. */
#define HP_BULK __attribute__((section(".bss.zz_bulk")))
/* For the one buffer whose first bytes every process writes. They then lie in that page too. */
#define HP_BULK_FIRST __attribute__((section(".bss.zy_bulk")))
#define HP_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

_Static_assert(sizeof(uintptr_t) == 8, "libhp runs on 64-bit machines only");

/* [start, end). Empty when end <= start. */
struct hp_span {
	uintptr_t start;
	uintptr_t end;
};

#define HP_EVERYWHERE ((struct hp_span){ 0, UINTPTR_MAX })

static inline uintptr_t hp_round_down(uintptr_t addr, size_t size)
{
	return addr & ~(size - 1);
}

static inline uintptr_t hp_round_up(uintptr_t addr, size_t size)
{
	return hp_round_down(addr + size - 1, size);
}

static inline size_t hp_span_len(struct hp_span span)
{
	return span.end > span.start ? span.end - span.start : 0;
}

/* The huge page that starts at @addr. */
static inline struct hp_span hp_span_page(uintptr_t addr)
{
	return (struct hp_span){ addr, addr + HP_HUGE_SIZE };
}

static inline bool hp_span_has(struct hp_span span, uintptr_t addr)
{
	return span.start <= addr && addr < span.end;
}

static inline struct hp_span hp_span_common(struct hp_span a, struct hp_span b)
{
	return (struct hp_span){ a.start > b.start ? a.start : b.start,
				 a.end < b.end ? a.end : b.end };
}

static inline bool hp_span_overlaps(struct hp_span a, struct hp_span b)
{
	return hp_span_len(hp_span_common(a, b)) > 0;
}

/* The pages of @size that @span touches. */
static inline struct hp_span hp_span_exterior(struct hp_span span, size_t size)
{
	return (struct hp_span){ hp_round_down(span.start, size), hp_round_up(span.end, size) };
}

/*
 * The whole huge pages in @span. Rounds inward, because the bytes on either side may belong to a
 * mapping with other permissions.
 */
static inline struct hp_span hp_span_interior(struct hp_span span)
{
	struct hp_span pages = { hp_round_up(span.start, HP_HUGE_SIZE),
				 hp_round_down(span.end, HP_HUGE_SIZE) };

	if (pages.start < span.start || pages.end <= pages.start)
		return (struct hp_span){ 0 };
	return pages;
}

#endif
