#include "hugepagectl/profile/summary.h"

#include <string.h>

#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"

#define MADE_BY_ARM 0x41

struct small_page {
	uint32_t nr_samples;
	enum movable movable;
};

struct small_pages {
	struct small_page *items;
	size_t count;
};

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

static void add_file(struct summary *summary, const struct code_file *file,
		     struct small_pages *pages)
{
	struct file_summary *own = cli_append(summary->files, summary->nr_files);

	*own = (struct file_summary){ 0 };
	sampled_file_init(&own->sampled, file);
	for (size_t i = 0; i < file->nr_pages; i++) {
		struct small_page page = { file->samples[i], MOVABLE_NOT };

		if (!page.nr_samples)
			continue;
		page.movable = sampled_file_movable(&own->sampled, i * getpagesize());
		own->nr_samples[page.movable] += page.nr_samples;
		summary->nr_samples[page.movable] += page.nr_samples;
		*cli_append(pages->items, pages->count) = page;
	}
	if (file->kind == CODE_GENERATED)
		summary->nr_generated += file->nr_samples;
}

static int by_page_samples(const void *a, const void *b)
{
	const struct small_page *left = a, *right = b;

	return (left->nr_samples < right->nr_samples) - (left->nr_samples > right->nr_samples);
}

static void measure_spread(struct summary *summary, struct small_pages *pages)
{
	uint64_t total = summary->recording->spaces.nr_samples, sum = 0;

	if (pages->count)
		qsort(pages->items, pages->count, sizeof(*pages->items), by_page_samples);
	for (size_t i = 0; i < pages->count; i++) {
		const struct small_page *page = &pages->items[i];

		if (i >= summary->nr_tlb_entries)
			summary->nr_outside[page->movable] += page->nr_samples;
		if (sum * 100 < total * SPREAD_PERCENT) {
			summary->nr_spread_pages++;
			/* If pages with one sample count, others that are as hot have got none. */
			summary->may_have_more = page->nr_samples == 1;
		}
		sum += page->nr_samples;
	}
}

/* UINT32_MAX when no sample can move. */
static uint64_t find_threshold(const struct summary *summary, enum movable movable)
{
	struct page_samples pages = { 0 };
	uint64_t total = 0, sum = 0, threshold = UINT32_MAX;
	size_t count;

	for (size_t i = 0; i < summary->nr_files; i++)
		sampled_file_list_pages(&summary->files[i].sampled, movable, &pages);
	count = page_samples_sort(&pages, 1);
	for (size_t i = 0; i < count; i++)
		total += pages.items[i];
	for (size_t i = 0; i < count && (double)sum * 100 < (double)total * summary->share; i++) {
		sum += pages.items[i];
		threshold = pages.items[i] < threshold ? pages.items[i] : threshold;
	}
	free(pages.items);
	return threshold;
}

static void count_pages(struct file_summary *file, uint64_t threshold)
{
	struct page_samples plain = { 0 }, with_edges = { 0 };
	size_t nr_hot_with_edges;

	sampled_file_list_pages(&file->sampled, MOVABLE_PLAIN, &plain);
	sampled_file_list_pages(&file->sampled, MOVABLE_EDGES, &with_edges);
	file->nr_pages = plain.count;
	file->nr_hot_pages = page_samples_sort(&plain, threshold);
	nr_hot_with_edges = page_samples_sort(&with_edges, threshold);
	if (nr_hot_with_edges > file->nr_hot_pages)
		file->nr_hot_edges = nr_hot_with_edges - file->nr_hot_pages;
	free(plain.items);
	free(with_edges.items);
}

static int by_file_samples(const void *a, const void *b)
{
	const struct code_file *left = ((const struct file_summary *)a)->sampled.file;
	const struct code_file *right = ((const struct file_summary *)b)->sampled.file;

	if (left->nr_samples == right->nr_samples)
		return strcmp(left->path, right->path);
	return left->nr_samples < right->nr_samples ? 1 : -1;
}

void summary_make(struct summary *summary, const struct recording *recording, double share)
{
	const struct code_files *files = &recording->spaces.files;
	struct small_pages pages = { 0 };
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

void summary_free(struct summary *summary)
{
	for (size_t i = 0; i < summary->nr_files; i++)
		sampled_file_free(&summary->files[i].sampled);
	free(summary->files);
}

size_t summary_pool_pages(const struct summary *summary, enum movable movable, bool with_profile)
{
	size_t count = 0;

	for (size_t i = 0; i < summary->nr_files; i++)
		count += sampled_file_count_hot(&summary->files[i].sampled, movable,
						with_profile ? summary->threshold : 0);
	return count;
}

double summary_fraction(const struct summary *summary, uint64_t nr_samples)
{
	uint64_t total = summary->recording->spaces.nr_samples;

	return total ? (double)nr_samples / (double)total : 0;
}
