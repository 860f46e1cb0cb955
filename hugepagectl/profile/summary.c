#include "hugepagectl/profile/summary.h"

#include <string.h>
#include <sys/param.h>

#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"

#define MADE_BY_ARM 0x41

/*
 * A thread of an x86-64 server has 64 entries or more. arm64 cannot be asked, but Arm's own server
 * cores have 48, and the smallest others 32.
 */
static size_t count_tlb_entries(void)
{
	char id[32];

	if (HP_BY_ARCH(true, false))
		return 64;
	hp_sysroot_field(HP_LIVE, "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "",
			 id, sizeof(id));
	return (strtoull(id, NULL, 16) >> 24 & 0xff) == MADE_BY_ARM ? 48 : 32;
}

/* Each number in @pages is the samples of a small page times NR_MOVABLE, plus where it can go. */
static void add_file(struct summary *summary, const struct code_file *file,
		     struct page_samples *pages)
{
	struct sampled_file *own = cli_append(summary->files, summary->nr_files);

	sampled_file_init(own, file);
	for (size_t i = 0; i < file->nr_pages; i++) {
		uint64_t nr_samples = file->samples[i];
		enum movable movable;

		if (!nr_samples)
			continue;
		movable = sampled_file_movable(own, i * getpagesize());
		own->nr_samples[movable] += nr_samples;
		summary->nr_samples[movable] += nr_samples;
		*cli_append(pages->items, pages->count) = nr_samples * NR_MOVABLE + movable;
	}
	if (file->kind == CODE_GENERATED)
		summary->nr_generated += file->nr_samples;
}

static int hottest_first(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left < right) - (left > right);
}

static void measure_spread(struct summary *summary, struct page_samples *pages)
{
	uint64_t total = summary->recording->spaces.nr_samples, sum = 0;

	if (pages->count)
		qsort(pages->items, pages->count, sizeof(*pages->items), hottest_first);
	for (size_t i = 0; i < pages->count; i++) {
		uint64_t nr_samples = pages->items[i] / NR_MOVABLE;

		if (i >= summary->nr_tlb_entries)
			summary->nr_outside[pages->items[i] % NR_MOVABLE] += nr_samples;
		if (sum * 100 < total * SPREAD_PERCENT) {
			summary->nr_spread_pages++;
			/* If pages with one sample count, others that are as hot have got none. */
			summary->may_have_more = nr_samples == 1;
		}
		sum += nr_samples;
	}
}

/* UINT32_MAX when no sample can move. */
static uint64_t find_threshold(const struct summary *summary, enum movable movable)
{
	struct page_samples pages = { 0 };
	uint64_t total = 0, sum = 0, threshold = UINT32_MAX;

	for (size_t i = 0; i < summary->nr_files; i++)
		sampled_file_count_at(&summary->files[i], movable, 1, 0, &pages);
	if (pages.count)
		qsort(pages.items, pages.count, sizeof(*pages.items), hottest_first);
	for (size_t i = 0; i < pages.count; i++)
		total += pages.items[i];
	for (size_t i = 0; i < pages.count && (double)sum * 100 < (double)total * summary->share;
	     i++) {
		sum += pages.items[i];
		threshold = MIN(pages.items[i], threshold);
	}
	free(pages.items);
	return threshold;
}

static void count_pages(struct sampled_file *file, uint64_t threshold)
{
	size_t with_edges = sampled_file_count_at(file, MOVABLE_EDGES, threshold, 0, NULL);

	file->nr_pages = sampled_file_count_at(file, MOVABLE_PLAIN, 0, 0, NULL);
	file->nr_hot_pages = sampled_file_count_at(file, MOVABLE_PLAIN, threshold, 0, NULL);
	file->nr_hot_edges = with_edges - MIN(with_edges, file->nr_hot_pages);
}

static int by_file_samples(const void *a, const void *b)
{
	const struct code_file *left = ((const struct sampled_file *)a)->file;
	const struct code_file *right = ((const struct sampled_file *)b)->file;

	if (left->nr_samples == right->nr_samples)
		return strcmp(left->path, right->path);
	return left->nr_samples < right->nr_samples ? 1 : -1;
}

void summary_make(struct summary *summary, const struct recording *recording, double share)
{
	const struct code_files *files = &recording->spaces.files;
	struct page_samples pages = { 0 };
	uint64_t plain, with_edges;

	*summary = (struct summary){ .recording = recording,
				     .share = share,
				     .nr_tlb_entries = count_tlb_entries() };
	for (size_t i = 0; i < files->count; i++)
		if (files->items[i]->nr_samples || files->items[i]->kind == CODE_LARGE)
			add_file(summary, files->items[i], &pages);
	measure_spread(summary, &pages);
	free(pages.items);
	/* The profile may be used with edges or without, and must carry the share in both cases. */
	plain = find_threshold(summary, MOVABLE_PLAIN);
	with_edges = find_threshold(summary, MOVABLE_EDGES);
	summary->threshold = plain < with_edges ? plain : with_edges;
	for (size_t i = 0; i < summary->nr_files; i++) {
		count_pages(&summary->files[i], summary->threshold);
		summary->nr_pages += summary->files[i].nr_pages;
		summary->nr_hot_pages += summary->files[i].nr_hot_pages;
	}
	if (summary->nr_files)
		qsort(summary->files, summary->nr_files, sizeof(*summary->files), by_file_samples);
}

double summary_fraction(const struct summary *summary, uint64_t nr_samples)
{
	uint64_t total = summary->recording->spaces.nr_samples;

	return total ? (double)nr_samples / (double)total : 0;
}
