#include "hugepagectl/profile/sampling/spaces.h"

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
	struct region *regions; /* a later one hides what it overlaps, as a mapping does */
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

static const struct region *find_region(const struct space *space, struct hp_span span)
{
	for (size_t i = space->nr_regions; i--;)
		if (hp_span_overlaps(space->regions[i].span, span))
			return &space->regions[i];
	return NULL;
}

static struct region region_of(struct spaces *spaces, pid_t tid, const struct hp_mapping *mapping)
{
	struct code_file *file = code_files_get(&spaces->files, tid, mapping);
	uintptr_t base = file->kind == CODE_GENERATED ? 0 : mapping->span.start - mapping->offset;

	return (struct region){ mapping->span, base, file };
}

/* Mapping @index counts for its owner if it lies where the loader has put code of that file. */
static struct region region_at(struct spaces *spaces, pid_t tid, const struct mappings *all,
			       size_t index)
{
	const struct hp_mapping *code = &all->items[index], *owner = mappings_owner(all, index);
	struct code_file *file =
		owner && owner != code ? code_files_get(&spaces->files, tid, owner) : NULL;
	uintptr_t bias;

	if (!file || file->kind != CODE_LARGE ||
	    !hp_elf_bias(&file->elf, owner->span.start, owner->offset, &bias))
		return region_of(spaces, tid, code);
	for (const Elf64_Phdr *phdr = file->elf.phdr; phdr < file->elf.phdr + file->elf.nr_phdr;
	     phdr++) {
		uintptr_t start = bias + phdr->p_vaddr;

		if (phdr->p_type == PT_LOAD && phdr->p_flags & PF_X &&
		    hp_span_overlaps((struct hp_span){ start, start + phdr->p_filesz },
				     code->span)) {
			spaces->has_remapped_code = true;
			return (struct region){ code->span, start - phdr->p_offset, file };
		}
	}
	return region_of(spaces, tid, code);
}

void spaces_read(struct spaces *spaces, struct thread thread)
{
	struct space *space = space_of(spaces, thread.pid);
	struct mappings all;

	space->read_at = hp_now_seconds();
	/* What is known of a process that has just ended may still be of use. */
	if (!mappings_read(thread.tid, &all) && all.count)
		space->nr_regions = 0;
	for (size_t i = 0; i < all.count; i++)
		if (all.items[i].prot & PROT_EXEC)
			*cli_append(space->regions, space->nr_regions) =
				region_at(spaces, thread.tid, &all, i);
	mappings_free(&all);
}

/* The copy backend needs no care here: it swaps with mremap(), of which perf says nothing. */
void spaces_note_mmap(struct spaces *spaces, pid_t pid, const struct hp_mapping *mapping,
		      bool is_hugetlb)
{
	struct space *space = space_of(spaces, pid);
	const struct region *before = find_region(space, mapping->span);
	bool is_copy = is_hugetlb || hp_cache_origin(mapping->path).backend == HP_SHM;
	struct region region;

	if (is_copy && before && before->file->kind != CODE_GENERATED) {
		spaces->has_remapped_code = true;
		return;
	}
	region = region_of(spaces, pid,
			   is_copy ? &(struct hp_mapping){ mapping->span, .path = "" } : mapping);
	/* A JIT makes the same pages executable again and again. */
	if (!before || before->file != region.file || before->base != region.base ||
	    before->span.start > region.span.start || before->span.end < region.span.end)
		*cli_append(space->regions, space->nr_regions) = region;
}

void spaces_note_fork(struct spaces *spaces, pid_t parent, pid_t child)
{
	/* A copy, because a new entry can move the others. */
	const struct space from = *space_of(spaces, parent);
	struct space *to = space_of(spaces, child);

	*to = (struct space){ .regions = to->regions };
	for (size_t i = 0; i < from.nr_regions; i++)
		*cli_append(to->regions, to->nr_regions) = from.regions[i];
}

/* If threads go on, their next sample reads the mappings again. */
void spaces_forget(struct spaces *spaces, pid_t pid)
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
