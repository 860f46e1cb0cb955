#include "hugepagectl/process/usage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "libhp/base/maps.h"
#include "libhp/base/string.h"
#include "libhp/cache/cache.h"

struct area {
	struct hp_mapping mapping; /* owns its path */
	size_t huge_bytes;
	bool is_hugetlb, is_advised;
};

struct areas {
	struct area *items;
	size_t count;
};

static bool add_area(struct areas *areas, struct hp_mapping mapping)
{
	struct area *items = areas->items;

	if (areas->count % 256 == 0)
		items = reallocarray(items, areas->count + 256, sizeof(*items));
	if (!items)
		return false;
	areas->items = items;
	mapping.path = strdup(mapping.path);
	if (mapping.path)
		items[areas->count++] = (struct area){ .mapping = mapping };
	return mapping.path;
}

static void read_field(struct area *area, const char *line)
{
	if (hp_string_starts(line, "AnonHugePages:") || hp_string_starts(line, "FilePmdMapped:") ||
	    hp_string_starts(line, "ShmemPmdMapped:"))
		area->huge_bytes += strtoul(strchr(line, ':') + 1, NULL, 10) * 1024;
	if (!hp_string_starts(line, "VmFlags:"))
		return;
	area->is_advised = strstr(line, " hg");
	area->is_hugetlb = strstr(line, " ht");
	/* Its pages are all there, whether or not this process has touched them yet. */
	if (area->is_hugetlb)
		area->huge_bytes = hp_span_len(area->mapping.span);
}

static int read_areas(FILE *smaps, struct areas *areas)
{
	struct hp_mapping mapping;
	char *line = NULL;
	size_t size = 0;
	int err = 0;

	while (!err && getline(&line, &size, smaps) > 0) {
		*strchrnul(line, '\n') = '\0';
		if (hp_mapping_parse(line, &mapping))
			err = add_area(areas, mapping) ? 0 : -ENOMEM;
		else if (areas->count)
			read_field(&areas->items[areas->count - 1], line);
	}
	if (!err && ferror(smaps))
		err = -errno;
	free(line);
	return err;
}

static bool is_file(const struct area *area)
{
	return area->mapping.inode && !area->is_hugetlb;
}

/* The nearest file mapping in the direction @step that no gap separates from area @i. */
static const struct area *neighbour(const struct areas *areas, size_t i, int step)
{
	for (size_t next = i + step; next < areas->count; i = next, next += step) {
		const struct area *low = &areas->items[step > 0 ? i : next];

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
static const struct area *owner_of(const struct areas *areas, size_t i)
{
	const struct area *area = &areas->items[i], *below, *above;

	if (is_file(area))
		return area;
	below = neighbour(areas, i, -1);
	above = neighbour(areas, i, 1);
	if (above && above->mapping.offset && (area->is_hugetlb || area->is_advised))
		return below && below->mapping.inode == above->mapping.inode ? below : above;
	if (area->is_hugetlb)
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

static void count_code(struct hp_file_usage *file, const struct area *area)
{
	struct hp_span span = area->mapping.span;

	file->code_bytes += hp_span_len(span);
	file->huge_bytes += area->huge_bytes;
	if (area->is_hugetlb)
		file->bytes_on[HP_POOL] += area->huge_bytes;
	else if (area->is_advised)
		file->bytes_on[is_file(area) ? HP_THP : HP_COPY] += area->huge_bytes;
	if (area->is_hugetlb && strstr(area->mapping.path, "/" HP_CACHE_PREFIX))
		file->shared = true;
	if (!is_file(area))
		file->moved = (struct hp_span){ file->moved.end ? file->moved.start : span.start,
						span.end };
}

static int count_areas(const struct areas *areas, struct hp_usage *usage)
{
	for (size_t i = 0; i < areas->count; i++) {
		const struct area *area = &areas->items[i];
		const struct area *owner =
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

int hp_usage_parse(FILE *smaps, struct hp_usage *usage)
{
	struct areas areas = { 0 };
	int err = read_areas(smaps, &areas);

	*usage = (struct hp_usage){ 0 };
	if (!err)
		err = count_areas(&areas, usage);
	for (size_t i = 0; i < areas.count; i++)
		free((char *)areas.items[i].mapping.path);
	free(areas.items);
	if (err)
		hp_usage_free(usage);
	return err;
}

int hp_usage_read(pid_t pid, struct hp_usage *usage)
{
	char path[40];
	FILE *smaps;
	int err;

	*usage = (struct hp_usage){ 0 };
	snprintf(path, sizeof(path), "/proc/%d/smaps", pid);
	smaps = fopen(path, "re");
	if (!smaps)
		return errno == ENOENT ? -ESRCH : -errno;
	err = hp_usage_parse(smaps, usage);
	fclose(smaps);
	return err;
}

void hp_usage_free(struct hp_usage *usage)
{
	for (size_t i = 0; i < usage->nr_files; i++)
		free(usage->files[i].path);
	free(usage->files);
	*usage = (struct hp_usage){ 0 };
}
