#include "libhp/profile/hot.h"

#include <string.h>

#include "libhp/base/string.h"

/* The length of @name without the version that may follow ".so". */
static size_t stem_len(const char *name)
{
	size_t len = 0;

	for (; name[len]; len++)
		if (hp_string_starts(name + len, ".so."))
			return len + strlen(".so");
	return len;
}

bool hp_profile_names_match(const char *a, const char *b)
{
	size_t len = stem_len(a);

	return len == stem_len(b) && strncmp(a, b, len) == 0;
}

static bool is_same_build(const struct hp_profile_file *file, const char *name,
			  const struct hp_build_id *id, uint64_t size)
{
	if (file->build_id.len || id->len)
		return file->build_id.len == id->len &&
		       memcmp(file->build_id.bytes, id->bytes, id->len) == 0;
	return file->size == size && strcmp(file->name, name) == 0;
}

struct hp_listed hp_profile_find(struct hp_profile *profile, const struct hp_object *object,
				 const struct hp_notes *notes, uint64_t size)
{
	const char *name = object->path ? hp_string_base_name(object->path) : "";
	struct hp_listed listed = { 0 };

	for (size_t i = 0; profile && i < profile->nr_files; i++) {
		struct hp_profile_file *file = &profile->files[i];

		if (is_same_build(file, name, &notes->build_id, size))
			return (struct hp_listed){ file, false };
		if (!listed.file && hp_profile_names_match(file->name, name))
			listed = (struct hp_listed){ file, true };
	}
	return listed;
}

static struct hp_span bytes_of(const struct hp_block *block)
{
	uint64_t start = (uint64_t)block->number << HP_BLOCK_SHIFT;

	return (struct hp_span){ start, start + HP_BLOCK_SIZE };
}

/* The index of the first block that ends after @offset. */
static size_t find_block(const struct hp_profile_file *file, uint64_t offset)
{
	size_t low = 0, high = file->nr_blocks;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (bytes_of(&file->blocks[middle]).end > offset)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* A block that lies across the border of two pages gives each its part of the samples. */
uint64_t hp_page_samples(const struct hp_profile_file *file, const struct hp_segment *segment,
			 uintptr_t page)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < segment->nr_parts; i++) {
		struct hp_part part = hp_part_clip(segment->parts[i],
						   (struct hp_span){ page, page + HP_HUGE_SIZE });
		struct hp_span bytes = { part.offset, part.offset + hp_span_len(part.span) };

		for (size_t at = find_block(file, bytes.start);
		     at < file->nr_blocks && hp_span_overlaps(bytes_of(&file->blocks[at]), bytes);
		     at++)
			sum += file->blocks[at].nr_samples *
			       hp_span_len(hp_span_common(bytes_of(&file->blocks[at]), bytes));
	}
	return sum / HP_BLOCK_SIZE;
}

/* Joins hot pages with up to @max_gap cold bytes between them. False when @hot is too short. */
static bool find_hot(const struct hp_profile_file *file, uint64_t threshold,
		     const struct hp_segment *segment, size_t max_gap, struct hp_extents *hot)
{
	hot->count = 0;
	hp_extents_foreach(extent, &segment->pages) {
		struct hp_span *run = NULL;

		for (uintptr_t page = extent->start; page < extent->end; page += HP_HUGE_SIZE) {
			if (hp_page_samples(file, segment, page) < threshold)
				continue;
			if (!run || page - run->end > max_gap) {
				if (hot->count == HP_MAX_EXTENTS)
					return false;
				run = &hot->spans[hot->count++];
				run->start = page;
			}
			run->end = page + HP_HUGE_SIZE;
		}
	}
	return true;
}

/* Says nothing when some pages are hot, since that is what was asked for. */
static hp_reasons keep_hot(const struct hp_settings *settings, struct hp_listed listed,
			   struct hp_segment *segment)
{
	struct hp_extents hot = { 0 };
	size_t max_gap = 0;

	if (!settings->profile || !segment->pages.count)
		return 0;
	if (listed.is_stale)
		return segment->kind == HP_CODE ? HP_REASON_BIT(HP_STALE_PROFILE) : 0;
	/* Samples say nothing about constants and data, so those move if the user asks. */
	if (listed.file && segment->kind != HP_CODE && settings->kinds_are_named)
		return 0;
	/* With too many runs of hot pages, the shortest gaps between them move too. */
	while (listed.file && segment->kind == HP_CODE &&
	       !find_hot(listed.file, settings->profile->threshold, segment, max_gap, &hot))
		max_gap = max_gap ? 2 * max_gap : HP_HUGE_SIZE;
	/* With tables, the image is one run of pages, up to the end: see libhp/headers/tables.h. */
	if (settings->symbols && hot.count)
		hp_extents_cut(&segment->pages, (struct hp_span){ 0, hot.spans[0].start });
	else
		segment->pages = hot;
	if (hot.count)
		return 0;
	return HP_REASON_BIT(listed.file ? HP_COLD : HP_NOT_IN_PROFILE);
}

hp_reasons hp_segment_narrow(const struct hp_settings *settings, const struct hp_contents *contents,
			     struct hp_listed listed, struct hp_segment *segment)
{
	hp_reasons reasons = hp_segment_limit(settings, contents, segment);

	return reasons | keep_hot(settings, listed, segment);
}
