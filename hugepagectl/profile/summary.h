/* The figures of a recording: for each file, and for the whole job. */
#ifndef HUGEPAGECTL_PROFILE_SUMMARY_H
#define HUGEPAGECTL_PROFILE_SUMMARY_H

#include "hugepagectl/profile/sampled_file.h"
#include "hugepagectl/profile/sampling/sampler.h"

#define SPREAD_PERCENT 95

struct summary {
	const struct recording *recording;
	struct sampled_file *files; /* the one with the most samples first */
	size_t nr_files;
	double share;	    /* in percent, of the samples that can move */
	uint64_t threshold; /* the hottest pages that carry that share have at least so many */
	uint64_t nr_samples[NR_MOVABLE];
	uint64_t nr_generated; /* among those of MOVABLE_NOT */
	size_t nr_tlb_entries; /* of the first-level iTLB */
	/* The samples outside the hottest small pages, of which the iTLB holds nr_tlb_entries. */
	uint64_t nr_outside[NR_MOVABLE];
	size_t nr_pages, nr_hot_pages;
	size_t nr_spread_pages; /* the small pages that hold SPREAD_PERCENT of the samples */
	bool may_have_more;	/* such pages, which more samples would have shown */
};

void summary_make(struct summary *summary, const struct recording *recording, double share);

/* @nr_samples as a fraction of all. */
double summary_fraction(const struct summary *summary, uint64_t nr_samples);

#endif
