/* A set of huge pages, as a short list of extents. An extent is a run of whole huge pages. Pure. */
#ifndef HP_PLAN_EXTENTS_H
#define HP_PLAN_EXTENTS_H

#include "libhp/base/span.h"

#define HP_MAX_EXTENTS 32

/* In address order. None is empty, and no two touch. */
struct hp_extents {
	size_t count;
	struct hp_span spans[HP_MAX_EXTENTS];
};

#define hp_extents_foreach(extent, extents)                     \
	for (const struct hp_span *(extent) = (extents)->spans; \
	     (extent) < (extents)->spans + (extents)->count; (extent)++)

/* @page is the address of each huge page in turn. The list must not change meanwhile. */
#define hp_extents_foreach_page(page, extents)                                \
	hp_extents_foreach(extent_, extents)                                  \
		for (uintptr_t(page) = extent_->start; (page) < extent_->end; \
		     (page) += HP_HUGE_SIZE)

/* Makes @extents the whole huge pages in @span. */
void hp_extents_set(struct hp_extents *extents, struct hp_span span);
/*
 * Takes out every huge page that @hole touches, and tells whether there was one. When the list has
 * no room for another extent, the smaller side of the hole goes too.
 */
bool hp_extents_cut(struct hp_extents *extents, struct hp_span hole);

size_t hp_extents_len(const struct hp_extents *extents);
/* From the first page to the last. */
struct hp_span hp_extents_hull(const struct hp_extents *extents);
/* Where @addr comes to lie when the extents are packed one after the other, as in an image. */
size_t hp_extents_offset(const struct hp_extents *extents, uintptr_t addr);
/* The other way round. */
uintptr_t hp_extents_address(const struct hp_extents *extents, size_t offset);

static inline size_t hp_extents_nr_pages(const struct hp_extents *extents)
{
	return hp_extents_len(extents) >> HP_HUGE_SHIFT;
}

#endif
