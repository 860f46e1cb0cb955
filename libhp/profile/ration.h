/*
 * When the pool is too short for all hot pages, the hottest go first.
 *
 * Within a segment that is easy. But files are loaded one after the other, and a page that one has
 * taken is never taken back. So a file must leave room for the hotter pages of files that are still
 * to come. Their offsets are not known yet, and so neither is the number of their hot pages. Room
 * is left only for their sure pages, which they have at any offset. So a pool that is as large as
 * the plan says is never thought to be short.
 */
#ifndef HP_PROFILE_RATION_H
#define HP_PROFILE_RATION_H

#include "libhp/profile/profile.h"

struct hp_ration {
	const struct hp_settings *settings;
	const struct hp_profile_file *file;
	const struct hp_segment *segment;
	int dir; /* the cache, or negative */
	/* Whether just the pages that are left have an image. NULL for a private copy. */
	bool (*has_image)(const void *context);
	const void *context;
};

/*
 * Takes the coldest pages out of @pages until the rest fits, or has an image already. Returns why
 * it took any out, or HP_OK. Needs the remap lock, and may leave the cache locked, so that the
 * room is still there for the fill.
 */
enum hp_reason hp_ration_fit(const struct hp_ration *ration, struct hp_extents *pages);

/*
 * For a shortage that the counters do not show, such as a cgroup's limit: takes out the coldest
 * quarter of @pages. Every process takes the same steps, so they still end at one image.
 */
void hp_ration_step_down(const struct hp_profile_file *file, const struct hp_segment *segment,
			 struct hp_extents *pages);

#endif
