#include "hugepagectl/profile/sampled_file.h"

#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/headers/headers.h"

#include <sys/param.h>
#include <unistd.h>

/* As for `hugepagectl run`. */
static struct hp_settings settings_for(enum movable movable)
{
	return (struct hp_settings){ .libraries = true,
				     .program = true,
				     .edges = movable == MOVABLE_EDGES,
				     .kinds = 1U << HP_CODE,
				     .nr_backends = 1,
				     .backends = { HP_POOL } };
}

static enum hp_reason place(const struct sampled_file *sampled, const struct code_segment *segment,
			    enum movable movable, uintptr_t bias, struct hp_segment *placed)
{
	struct hp_settings settings = settings_for(movable);
	struct hp_object object = hp_elf_object(&sampled->file->elf);

	object.bias = bias;
	return hp_plan_pages(&settings, &object, segment->index, segment->facts, placed);
}

static void make_entry(struct sampled_file *sampled, const struct hp_object *object)
{
	const struct code_file *file = sampled->file;
	struct hp_notes notes = { 0 };
	struct hp_block *blocks = NULL;
	size_t count = 0;

	for (size_t page = 0; page < file->nr_pages; page++) {
		uint32_t number = page * object->page_size >> HP_BLOCK_SHIFT;

		if (!file->samples[page])
			continue;
		if (!count || blocks[count - 1].number != number)
			*cli_append(blocks, count) = (struct hp_block){ number, 0 };
		blocks[count - 1].nr_samples = MIN(
			(uint64_t)blocks[count - 1].nr_samples + file->samples[page], UINT32_MAX);
	}
	hp_notes_read(file->elf.fd, object, &notes);
	sampled->entry = (struct hp_profile_file){ .name = hp_string_base_name(file->path),
						   .size = file->elf.stat.st_size,
						   .build_id = notes.build_id,
						   .blocks = blocks,
						   .nr_blocks = count };
}

static void add_segment(struct sampled_file *sampled, const struct hp_object *object, size_t index)
{
	struct code_segment *segment = cli_append(sampled->segments, sampled->nr_segments);
	struct hp_settings settings = settings_for(MOVABLE_EDGES);
	enum hp_reason reason;

	*segment = (struct code_segment){ .index = index };
	hp_plan_facts(&settings, &sampled->file->elf, object, index, &segment->facts);
	place(sampled, segment, MOVABLE_PLAIN, 0, &segment->placed[MOVABLE_PLAIN]);
	reason = place(sampled, segment, MOVABLE_EDGES, 0, &segment->placed[MOVABLE_EDGES]);
	if (reason)
		sampled->obstacle = reason;
}

void sampled_file_init(struct sampled_file *sampled, const struct code_file *file)
{
	const struct hp_elf *elf = &file->elf;
	struct hp_object object;

	*sampled = (struct sampled_file){ .file = file, .obstacle = HP_NO_WHOLE_PAGE };
	if (file->kind == CODE_UNREADABLE)
		sampled->obstacle = HP_FILE_CHANGED;
	if (file->kind != CODE_LARGE)
		return;
	object = hp_elf_object(elf);
	make_entry(sampled, &object);
	/* It stays in the profile, since it may link libhp.a. */
	if (elf->is_program && !elf->has_interpreter) {
		sampled->obstacle = HP_STATIC;
		return;
	}
	for (size_t i = 0; i < elf->nr_phdr; i++)
		if (elf->phdr[i].p_type == PT_LOAD && elf->phdr[i].p_flags & PF_X)
			add_segment(sampled, &object, i);
}

static bool holds(const struct hp_segment *segment, uint64_t offset)
{
	for (size_t i = 0; i < segment->nr_parts; i++)
		hp_extents_foreach(extent, &segment->pages) {
			struct hp_part part = hp_part_clip(segment->parts[i], *extent);

			if (offset - part.offset < hp_span_len(part.span))
				return true;
		}
	return false;
}

enum movable sampled_file_movable(const struct sampled_file *sampled, uint64_t offset)
{
	for (enum movable movable = MOVABLE_PLAIN; movable < MOVABLE_NOT; movable++)
		for (size_t i = 0; i < sampled->nr_segments; i++)
			if (holds(&sampled->segments[i].placed[movable], offset))
				return movable;
	return MOVABLE_NOT;
}

size_t sampled_file_count_at(const struct sampled_file *sampled, enum movable movable,
			     uint64_t threshold, uintptr_t bias, struct page_samples *pages)
{
	struct hp_segment placed;
	size_t count = 0;

	for (size_t i = 0; i < sampled->nr_segments; i++) {
		place(sampled, &sampled->segments[i], movable, bias, &placed);
		hp_extents_foreach_page(page, &placed.pages) {
			uint64_t nr_samples = hp_page_samples(&sampled->entry, &placed, page);

			count += nr_samples >= threshold;
			if (pages && nr_samples >= threshold)
				*cli_append(pages->items, pages->count) = nr_samples;
		}
	}
	return count;
}

size_t sampled_file_count_hot(const struct sampled_file *sampled, enum movable movable,
			      uint64_t threshold)
{
	/* A program that is not PIE has one address. */
	uintptr_t end =
		sampled->nr_segments && sampled->file->elf.type == ET_DYN ? HP_HUGE_SIZE : 1;
	size_t most = 0;

	for (uintptr_t bias = 0; bias < end; bias += getpagesize()) {
		size_t count = sampled_file_count_at(sampled, movable, threshold, bias, NULL);

		most = count > most ? count : most;
	}
	return most;
}
