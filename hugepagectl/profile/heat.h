/* The samples of one large file, laid over the huge pages that the planner finds in it. */
#ifndef HUGEPAGECTL_PROFILE_HEAT_H
#define HUGEPAGECTL_PROFILE_HEAT_H

#include "hugepagectl/profile/sampling/files.h"
#include "libhp/elf/plan.h"

/* Where a piece of code can go. */
enum reach {
	REACH_PLAIN, /* on a huge page */
	REACH_EDGES, /* the same, but only with --edges */
	REACH_NONE,
	NR_REACHES
};

struct heat {
	const struct code_file *file;
	struct hp_profile_file entry; /* as a profile has it; the arrays are its own */
	struct code_segment {
		size_t index;
		struct hp_facts facts;
		struct hp_segment placed[REACH_NONE]; /* aligned, with the pages that can move */
	} * segments;
	size_t nr_segments;
	enum hp_reason obstacle; /* why the code of REACH_NONE cannot move */
};

/* The samples of huge pages, one number for each. */
struct page_samples {
	uint64_t *items;
	size_t count;
};

/* @file may be of any kind; only a large one gets segments and an entry. */
void heat_init(struct heat *heat, const struct code_file *file);
void heat_free(struct heat *heat);

/* Of the small page at @offset, when the file is aligned. */
enum reach heat_reach(const struct heat *heat, uint64_t offset);

/* Adds the pages that move with @reach, when the file is aligned. */
void heat_list_pages(const struct heat *heat, enum reach reach, struct page_samples *pages);
/* Sorts them, hottest first, and tells how many have at least @threshold samples. */
size_t page_samples_sort(struct page_samples *pages, uint64_t threshold);

/* The most pages that are hot, of all the offsets that the file can have. */
size_t heat_count_hot(const struct heat *heat, enum reach reach, uint64_t threshold);

#endif
