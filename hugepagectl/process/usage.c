#include "hugepagectl/process/usage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "hugepagectl/process/mappings.h"
#include "libhp/cache/cache.h"

static bool is_on_shm(const struct hp_area *area)
{
	return hp_cache_origin(area->mapping.path).backend == HP_SHM;
}

/* A shared image, or a private one. */
static bool is_image(const struct hp_area *area)
{
	return area->is_hugetlb || is_on_shm(area);
}

static bool is_file(const struct hp_area *area)
{
	return area->mapping.inode && !is_image(area);
}

/* The nearest file mapping in the direction @step that no gap separates from area @i. */
static const struct hp_area *neighbour(const struct hp_areas *areas, size_t i, int step)
{
	for (size_t next = i + step; next < areas->count; i = next, next += step) {
		const struct hp_area *low = &areas->items[step > 0 ? i : next];

		if (low->mapping.span.end != low[1].mapping.span.start)
			return NULL;
		if (is_file(&areas->items[next]))
			return &areas->items[next];
	}
	return NULL;
}

/*
 * Moved code has lost its name, but lies between mappings of its file; or, when the program's first
 * page has moved too, just below one that does not start the file.
 */
static const struct hp_area *owner_of(const struct hp_areas *areas, size_t i)
{
	const struct hp_area *area = &areas->items[i], *below, *above;

	if (is_file(area))
		return area;
	below = neighbour(areas, i, -1);
	above = neighbour(areas, i, 1);
	if (above && above->mapping.offset && (is_image(area) || area->is_advised))
		return below && below->mapping.inode == above->mapping.inode ? below : above;
	if (is_image(area))
		return below ? below : area;
	return NULL;
}

static struct hp_file_usage *file_for(struct hp_usage *usage, const struct hp_mapping *mapping)
{
	struct hp_file_usage *file;

	for (size_t i = usage->nr_files; i--;)
		if (strcmp(usage->files[i].path, mapping->path) == 0)
			return &usage->files[i];
	file = reallocarray(usage->files, usage->nr_files + 1, sizeof(*file));
	if (!file)
		return NULL;
	usage->files = file;
	file += usage->nr_files;
	*file = (struct hp_file_usage){ .path = strdup(mapping->path),
					.mapped_at = mapping->span.start,
					.mapped_offset = mapping->offset };
	usage->nr_files += file->path != NULL;
	return file->path ? file : NULL;
}

static void count_code(struct hp_file_usage *file, const struct hp_area *area)
{
	struct hp_span span = area->mapping.span;

	file->code_bytes += hp_span_len(span);
	file->huge_bytes += area->huge_bytes;
	if (is_image(area))
		file->bytes_on[area->is_hugetlb ? HP_POOL : HP_SHM] += area->huge_bytes;
	else if (area->is_advised)
		file->bytes_on[is_file(area) ? HP_THP : HP_COPY] += area->huge_bytes;
	if (is_image(area) && mapping_is_image(&area->mapping))
		file->shared = true;
	if (!is_file(area))
		file->moved = (struct hp_span){ file->moved.end ? file->moved.start : span.start,
						span.end };
}

static int count_areas(const struct hp_areas *areas, struct hp_usage *usage)
{
	for (size_t i = 0; i < areas->count; i++) {
		const struct hp_area *area = &areas->items[i];
		const struct hp_area *owner =
			area->mapping.prot & PROT_EXEC ? owner_of(areas, i) : NULL;
		struct hp_file_usage *file;

		if (!owner)
			continue;
		file = file_for(usage, &owner->mapping);
		if (!file)
			return -ENOMEM;
		count_code(file, area);
		usage->code_bytes += hp_span_len(area->mapping.span);
		usage->huge_bytes += area->huge_bytes;
	}
	return 0;
}

int hp_usage_count(const struct hp_areas *areas, struct hp_usage *usage)
{
	int err;

	*usage = (struct hp_usage){ 0 };
	err = count_areas(areas, usage);
	if (err)
		hp_usage_free(usage);
	return err;
}

int hp_usage_read(pid_t pid, struct hp_usage *usage)
{
	struct hp_areas areas;
	int err = hp_areas_read(pid, &areas);

	*usage = (struct hp_usage){ 0 };
	if (!err)
		err = hp_usage_count(&areas, usage);
	hp_areas_free(&areas);
	return err;
}

void hp_usage_free(struct hp_usage *usage)
{
	for (size_t i = 0; i < usage->nr_files; i++)
		free(usage->files[i].path);
	free(usage->files);
	*usage = (struct hp_usage){ 0 };
}
