#include "hugepagectl/profile/sampling/spaces.h"

#include <string.h>
#include <sys/mman.h>

#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"
#include "libhp/cache/cache.h"

#define MIN_READ_INTERVAL 0.01 /* seconds; a process's mmap() waits while we read its maps */

struct region {
	struct hp_span span;
	uintptr_t base; /* the address that offset 0 of the file would have */
	struct code_file *file;
};

struct space {
	/* Without overlaps. The highest comes first, since Linux maps from the top down. */
	struct region *regions;
	size_t nr_regions;
	double read_at;
	bool has_samples;
};

static struct space *space_of(struct spaces *spaces, pid_t pid)
{
	size_t index = map_index(&spaces->indexes, "%d", pid);

	if (index >= spaces->count)
		*cli_append(spaces->items, spaces->count) = (struct space){ 0 };
	return &spaces->items[index];
}

/* The index of the first region that starts below @addr. */
static size_t find_index(const struct space *space, uintptr_t addr)
{
	size_t low = 0, high = space->nr_regions;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (space->regions[middle].span.start < addr)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static const struct region *find_region(const struct space *space, struct hp_span span)
{
	size_t index = find_index(space, span.end);

	if (index == space->nr_regions || !hp_span_overlaps(space->regions[index].span, span))
		return NULL;
	return &space->regions[index];
}

/* It replaces what it overlaps, as a mapping does. */
static void add_region(struct space *space, struct region region)
{
	size_t first = find_index(space, region.span.end), end = first, count = 0;
	struct region new[3];

	while (end < space->nr_regions && space->regions[end].span.end > region.span.start)
		end++;
	if (first < end && space->regions[first].span.end > region.span.end) {
		new[count] = space->regions[first];
		new[count++].span.start = region.span.end;
	}
	new[count++] = region;
	if (first < end && space->regions[end - 1].span.start < region.span.start) {
		new[count] = space->regions[end - 1];
		new[count++].span.end = region.span.start;
	}
	space->regions =
		cli_must(reallocarray(space->regions, space->nr_regions + count, sizeof(region)));
	memmove(space->regions + first + count, space->regions + end,
		(space->nr_regions - end) * sizeof(region));
	memcpy(space->regions + first, new, count * sizeof(region));
	space->nr_regions += count - (end - first);
}

static void add_mapping(struct spaces *spaces, struct space *space, pid_t tid,
			const struct hp_mapping *mapping)
{
	struct code_file *file = code_files_get(&spaces->files, tid, mapping);
	uintptr_t base = file->kind == CODE_GENERATED ? 0 : mapping->span.start - mapping->offset;

	add_region(space, (struct region){ mapping->span, base, file });
}

/* Whether @moved lies where the loader has put code of the file that @neighbour maps. */
static bool add_moved(struct spaces *spaces, struct space *space, pid_t tid,
		      const struct hp_mapping *moved, const struct hp_mapping *neighbour)
{
	struct code_file *file = neighbour ? code_files_get(&spaces->files, tid, neighbour) : NULL;
	uintptr_t bias;

	if (!file || file->kind != CODE_LARGE ||
	    !hp_elf_bias(&file->elf, neighbour->span.start, neighbour->offset, &bias))
		return false;
	for (const Elf64_Phdr *phdr = file->elf.phdr; phdr < file->elf.phdr + file->elf.nr_phdr;
	     phdr++) {
		struct hp_span code = { bias + phdr->p_vaddr,
					bias + phdr->p_vaddr + phdr->p_filesz };

		if (phdr->p_type != PT_LOAD || !(phdr->p_flags & PF_X) ||
		    !hp_span_overlaps(code, moved->span))
			continue;
		add_region(space,
			   (struct region){ moved->span, code.start - phdr->p_offset, file });
		spaces->has_remapped_code = true;
		return true;
	}
	return false;
}

void spaces_read(struct spaces *spaces, struct thread thread)
{
	struct space *space = space_of(spaces, thread.pid);
	struct mappings all;

	space->read_at = hp_now_seconds();
	/* What is known of a process that has just ended may still be of use. */
	if (!mappings_read(thread.tid, &all) && all.count)
		space->nr_regions = 0;
	for (size_t i = all.count; i--;) {
		const struct hp_mapping *mapping = &all.items[i];

		if (!(mapping->prot & PROT_EXEC))
			continue;
		if (mapping_may_be_moved(mapping) &&
		    (add_moved(spaces, space, thread.tid, mapping,
			       mappings_next_file(&all, i, -1)) ||
		     add_moved(spaces, space, thread.tid, mapping, mappings_next_file(&all, i, 1))))
			continue;
		add_mapping(spaces, space, thread.tid, mapping);
	}
	mappings_free(&all);
}

/* The copy backend needs no care here: it swaps with mremap(), of which perf says nothing. */
void spaces_note_mmap(struct spaces *spaces, pid_t pid, const struct hp_mapping *mapping,
		      bool is_hugetlb)
{
	struct space *space = space_of(spaces, pid);
	const struct region *before = find_region(space, mapping->span);
	bool is_copy = is_hugetlb || hp_cache_origin(mapping->path).backend == HP_SHM;

	if (is_copy && before && before->file->kind != CODE_GENERATED)
		spaces->has_remapped_code = true;
	else if (is_copy)
		add_mapping(spaces, space, pid, &(struct hp_mapping){ mapping->span, .path = "" });
	else
		add_mapping(spaces, space, pid, mapping);
}

void spaces_note_fork(struct spaces *spaces, pid_t parent, pid_t child)
{
	/* A copy, because a new entry can move the others. */
	const struct space from = *space_of(spaces, parent);
	struct space *to = space_of(spaces, child);

	free(to->regions);
	*to = (struct space){ .regions =
				      cli_must(calloc(from.nr_regions + 1, sizeof(*to->regions))) };
	for (; to->nr_regions < from.nr_regions; to->nr_regions++)
		to->regions[to->nr_regions] = from.regions[to->nr_regions];
}

void spaces_note_exec(struct spaces *spaces, pid_t pid)
{
	space_of(spaces, pid)->nr_regions = 0;
}

/* If other threads go on, their next sample reads the mappings again. */
void spaces_note_exit(struct spaces *spaces, pid_t pid)
{
	struct space *space = space_of(spaces, pid);

	free(space->regions);
	*space = (struct space){ .has_samples = space->has_samples };
}

void spaces_add_sample(struct spaces *spaces, struct thread thread, uintptr_t addr)
{
	struct space *space = space_of(spaces, thread.pid);
	struct hp_span byte = { addr, addr + 1 };
	const struct region *region = find_region(space, byte);
	double max_age = region ? spaces->max_age : MIN_READ_INTERVAL;

	if (max_age > 0 && hp_now_seconds() - space->read_at > max_age) {
		spaces_read(spaces, thread);
		region = find_region(space, byte);
	}
	if (!region) {
		spaces->nr_unknown++;
		return;
	}
	code_file_add_sample(region->file, addr - region->base);
	spaces->nr_samples++;
	spaces->nr_processes += !space->has_samples;
	space->has_samples = true;
}

void spaces_free(struct spaces *spaces)
{
	for (size_t i = 0; i < spaces->count; i++)
		free(spaces->items[i].regions);
	free(spaces->items);
	map_free(&spaces->indexes);
	code_files_free(&spaces->files);
}
