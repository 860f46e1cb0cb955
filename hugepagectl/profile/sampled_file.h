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
	/* Set by summary_make(), as if the file were aligned. Another offset can change them a
	 * little. */
	uint64_t nr_samples[NR_MOVABLE];
	size_t nr_pages, nr_hot_pages;
	size_t nr_hot_edges; /* more, with --edges */
};

/* The samples of pages, one number for each. */
struct page_samples {
	uint64_t *items;
	size_t count;
};

/* @file may be of any kind; only a large one gets segments and an entry. */
void sampled_file_init(struct sampled_file *sampled, const struct code_file *file);

/* Of the small page at @offset, when the file is aligned. */
enum movable sampled_file_movable(const struct sampled_file *sampled, uint64_t offset);

/*
 * How many of the pages that move with @movable have at least @threshold samples, when the file is
 * loaded at @bias. Adds those to @pages, unless that is NULL.
 */
size_t sampled_file_count_at(const struct sampled_file *sampled, enum movable movable,
			     uint64_t threshold, uintptr_t bias, struct page_samples *pages);
/* The most pages that are hot, of all the offsets that the file can have. */
size_t sampled_file_count_hot(const struct sampled_file *sampled, enum movable movable,
			      uint64_t threshold);

#endif
