/* The samples of one large file, laid over the huge pages that the planner finds in it. */
#ifndef HUGEPAGECTL_PROFILE_SAMPLED_FILE_H
#define HUGEPAGECTL_PROFILE_SAMPLED_FILE_H

#include "hugepagectl/profile/sampling/files.h"
#include "libhp/elf/plan.h"

/* Where a piece of code can go. */
enum movable {
	MOVABLE_PLAIN, /* on a huge page */
	MOVABLE_EDGES, /* the same, but only with --edges */
	MOVABLE_NOT,
	NR_MOVABLE
};

struct sampled_file {
	const struct code_file *file;
	struct hp_profile_file entry; /* as a profile has it; the arrays are its own */
	struct code_segment {
		size_t index;
		struct hp_facts facts;
		struct hp_segment placed[MOVABLE_NOT]; /* aligned, with the pages that can move */
	} * segments;
	size_t nr_segments;
	enum hp_reason obstacle; /* why the code of MOVABLE_NOT cannot move */
};

/* The samples of huge pages, one number for each. */
struct page_samples {
	uint64_t *items;
	size_t count;
};

/* @file may be of any kind; only a large one gets segments and an entry. */
void sampled_file_init(struct sampled_file *sampled, const struct code_file *file);
void sampled_file_free(struct sampled_file *sampled);

/* Of the small page at @offset, when the file is aligned. */
enum movable sampled_file_movable(const struct sampled_file *sampled, uint64_t offset);

/* Adds the pages that move with @movable, when the file is aligned. */
void sampled_file_list_pages(const struct sampled_file *sampled, enum movable movable,
			     struct page_samples *pages);
/* Sorts them, hottest first, and tells how many have at least @threshold samples. */
size_t page_samples_sort(struct page_samples *pages, uint64_t threshold);

/* The most pages that are hot, of all the offsets that the file can have. */
size_t sampled_file_count_hot(const struct sampled_file *sampled, enum movable movable,
			      uint64_t threshold);

#endif
