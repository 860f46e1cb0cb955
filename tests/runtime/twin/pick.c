/* Random choices, and who owns which page. */
#include <stdlib.h>
#include <string.h>

#include "tests/runtime/twin/twin.h"

#define SHORT_SPAN 16 /* pages */

/* SplitMix64 */
uint64_t random_bits(void)
{
	uint64_t bits = self->random += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

unsigned below(unsigned limit)
{
	return (random_bits() >> 32) * limit >> 32;
}

bool one_in(unsigned n)
{
	return below(n) == 0;
}

bool is_skipped(const char *name)
{
	const char *word = getenv("TWIN_SKIP");

	while (word && *word) {
		size_t len = strcspn(word, ",");

		if (len == strlen(name) && strncmp(word, name, len) == 0)
			return true;
		word += len + (word[len] == ',');
	}
	return false;
}

bool owns(const struct library *library, unsigned area, unsigned page)
{
	if (library == &common && this_round.has_threads &&
	    (page / this_round.stripe_pages + area) % (COUNTER + 1) != self->id)
		return false;
	return !(library->marks[area][page] & ABSENT);
}

struct span span_at(struct library *library, unsigned area, unsigned first, unsigned count)
{
	return (struct span){ library, area, first, count,
			      library->areas[area] + first * page_size };
}

struct span owned_span(struct library *library, unsigned area, unsigned first, unsigned limit)
{
	unsigned count = 0;

	while (count < limit && first + count < nr_pages && owns(library, area, first + count))
		count++;
	return span_at(library, area, first, count);
}

static unsigned pick_count(void)
{
	if (one_in(10))
		return 1 + below(nr_pages);
	return one_in(4) ? 1 + below(SHORT_SPAN) : 1;
}

/*
 * The start of a slot has the bytes that tell slots apart. Where a library is aligned, it has the
 * borders of huge pages a few pages before a multiple of 2 MiB into each area.
 */
static unsigned pick_page(void)
{
	unsigned per_huge_page = (2 << 20) / page_size;

	if (one_in(4))
		return (1 + below(nr_pages / per_huge_page)) * per_huge_page - 1 - below(10);
	return one_in(2) ? below(BIG_NR_SLOTS) * (BIG_SLOT / page_size) : below(nr_pages);
}

/* Many spans start at or next to a recent one: most faults take several steps on a page. */
struct span pick_span(struct library *library)
{
	for (;;) {
		struct span *recent = &ONE_OF(self->recent), span;
		unsigned area = below(NR_AREAS), first = pick_page();

		if (recent->library == library && !one_in(4)) {
			area = recent->area;
			first = recent->first + (one_in(4) ? below(3) - 1 : 0);
		}
		if (first >= nr_pages)
			continue;
		span = owned_span(library, area, first, pick_count());
		if (span.count)
			return *recent = span;
	}
}

struct span first_pages(struct span span, unsigned limit)
{
	if (span.count > limit)
		span.count = limit;
	return span;
}

uint8_t *marks_of(struct span span)
{
	return &span.library->marks[span.area][span.first];
}

void mark(struct span span, enum mark mark)
{
	for (unsigned i = 0; i < span.count; i++)
		marks_of(span)[i] |= mark;
}
