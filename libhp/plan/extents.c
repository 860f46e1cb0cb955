#include "libhp/plan/extents.h"

#include <string.h>

void hp_extents_set(struct hp_extents *extents, struct hp_span span)
{
	extents->spans[0] = hp_span_interior(span);
	extents->count = hp_span_len(extents->spans[0]) > 0;
}

/* Puts @count new extents in the place of number @index. */
static void replace(struct hp_extents *extents, size_t index, const struct hp_span *new,
		    size_t count)
{
	struct hp_span *old = &extents->spans[index];

	memmove(old + count, old + 1, (extents->count - index - 1) * sizeof(*old));
	memcpy(old, new, count * sizeof(*old));
	extents->count += count - 1;
}

bool hp_extents_cut(struct hp_extents *extents, struct hp_span hole)
{
	bool has_cut = false;

	for (size_t i = extents->count; i--;) {
		struct hp_span extent = extents->spans[i], gone = hp_span_common(extent, hole);
		struct hp_span sides[2];
		size_t count = 0;

		if (!hp_span_len(gone))
			continue;
		gone = hp_span_exterior(gone, HP_HUGE_SIZE);
		if (extent.start < gone.start)
			sides[count++] = (struct hp_span){ extent.start, gone.start };
		if (gone.end < extent.end)
			sides[count++] = (struct hp_span){ gone.end, extent.end };
		if (count == 2 && extents->count == HP_MAX_EXTENTS)
			replace(extents, i, &sides[hp_span_len(sides[1]) > hp_span_len(sides[0])],
				1);
		else
			replace(extents, i, sides, count);
		has_cut = true;
	}
	return has_cut;
}

size_t hp_extents_offset(const struct hp_extents *extents, uintptr_t addr)
{
	size_t offset = 0;

	hp_extents_foreach(extent, extents)
		offset += hp_span_len(hp_span_common(*extent, (struct hp_span){ 0, addr }));
	return offset;
}

uintptr_t hp_extents_address(const struct hp_extents *extents, size_t offset)
{
	hp_extents_foreach(extent, extents) {
		if (offset < hp_span_len(*extent))
			return extent->start + offset;
		offset -= hp_span_len(*extent);
	}
	return 0;
}

size_t hp_extents_len(const struct hp_extents *extents)
{
	return hp_extents_offset(extents, UINTPTR_MAX);
}

struct hp_span hp_extents_hull(const struct hp_extents *extents)
{
	if (!extents->count)
		return (struct hp_span){ 0 };
	return (struct hp_span){ extents->spans[0].start, extents->spans[extents->count - 1].end };
}
