/* Which huge pages of a segment a profile calls hot. Pure, and shared with the tools. */
#ifndef HP_PROFILE_HOT_H
#define HP_PROFILE_HOT_H

#include "libhp/plan/limits.h"
#include "libhp/profile/profile.h"

/* What a profile knows of one file. */
struct hp_listed {
	struct hp_profile_file *file; /* NULL when it is not in the profile */
	bool is_stale;		      /* that entry is of another build */
};

/* Whether two names are of one file, or of two versions of a library, as libz.so.1 and .2 are. */
bool hp_profile_names_match(const char *a, const char *b);

/* Looks @object up, whose file has @notes and @size bytes. @profile may be NULL. */
struct hp_listed hp_profile_find(struct hp_profile *profile, const struct hp_object *object,
				 const struct hp_notes *notes, uint64_t size);

/*
 * Takes out of segment->pages what the limits on memory leave out (libhp/plan/limits.h), and then
 * the pages that are not hot. Returns the reasons, and whether the profile is stale.
 */
hp_reasons hp_segment_narrow(const struct hp_settings *settings, const struct hp_contents *contents,
			     struct hp_listed listed, struct hp_segment *segment);

/* The samples of @file in the huge page at @page of @segment. */
uint64_t hp_page_samples(const struct hp_profile_file *file, const struct hp_segment *segment,
			 uintptr_t page);

#endif
