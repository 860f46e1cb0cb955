/*
 * Steps with mremap(). Only single pages move out of a library, because moving more fails or works
 * depending on where the kernel's mappings end, and the runtime adds such borders.
 */
#include <string.h>

#include "tests/runtime/twin/twin.h"

#define MOVE (MREMAP_MAYMOVE | MREMAP_FIXED)

/* A page that has moved still knows its file: it grows into the next page, and can be discarded. */
static void use_moved(struct span moved)
{
	step_read(moved);
	if (one_in(2)) {
		step_discard(moved);
		step_read(moved);
	}
}

void step_move(struct span span)
{
	/* A locked page grows against the limit, and MREMAP_DONTUNMAP unlocks its neighbours. */
	bool may_vary = !(*marks_of(span) & WAS_LOCKED);
	bool stays = may_vary && one_in(4), grows = may_vary && !stays && one_in(3);
	struct span page = first_pages(span, 1), moved = page;

	moved.count += grows;
	moved.addr = map_fresh(NULL, moved.count * page_size);
	if (call_mremap(page, moved.count, stays ? MOVE | MREMAP_DONTUNMAP : MOVE, moved.addr)) {
		use_moved(moved);
		if (!stays && one_in(2) && call_mremap(moved, 1, MOVE, page.addr))
			return;
		if (!stays)
			fill_hole(page);
	}
	call_munmap(moved);
}

void step_move_onto(struct span span)
{
	struct span source = span;

	source.addr = map_fresh(NULL, span.count * page_size);
	memset(source.addr, (int)below(256), page_size);
	if (!call_mremap(source, span.count, MOVE, span.addr))
		call_munmap(source);
}

void step_shrink(struct span span)
{
	if (span.count > 1 && call_mremap(span, 1, 0, span.addr))
		fill_hole(span_at(span.library, span.area, span.first + 1, span.count - 1));
}
