#include "hugepagectl/process/areas.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "libhp/base/string.h"

static bool add_area(struct hp_areas *areas, struct hp_mapping mapping)
{
	struct hp_area *items = areas->items;

	if (areas->count % 256 == 0)
		items = reallocarray(items, areas->count + 256, sizeof(*items));
	if (!items)
		return false;
	areas->items = items;
	mapping.path = strdup(mapping.path);
	if (mapping.path)
		items[areas->count++] = (struct hp_area){ .mapping = mapping };
	return mapping.path;
}

static void read_field(struct hp_area *area, const char *line)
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

int hp_areas_parse(FILE *smaps, struct hp_areas *areas)
{
	struct hp_mapping mapping;
	char *line = NULL;
	size_t size = 0;
	int err = 0;

	*areas = (struct hp_areas){ 0 };
	while (!err && getline(&line, &size, smaps) > 0) {
		/* Most lines are fields that do not matter here. */
		if (*line >= 'B' && *line <= 'Z' && !strchr("FSV", *line))
			continue;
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

int hp_areas_read_file(pid_t pid, const char *name, struct hp_areas *areas)
{
	char path[40], buffer[16384]; /* libc would read /proc in pieces of 1 KiB */
	FILE *smaps;
	int err;

	*areas = (struct hp_areas){ 0 };
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	smaps = fopen(path, "re");
	if (!smaps)
		return errno == ENOENT ? -ESRCH : -errno;
	setvbuf(smaps, buffer, _IOFBF, sizeof(buffer));
	err = hp_areas_parse(smaps, areas);
	fclose(smaps);
	return err;
}

int hp_areas_read(pid_t pid, struct hp_areas *areas)
{
	return hp_areas_read_file(pid, "smaps", areas);
}

void hp_areas_free(struct hp_areas *areas)
{
	for (size_t i = 0; i < areas->count; i++)
		free((char *)areas->items[i].mapping.path);
	free(areas->items);
	*areas = (struct hp_areas){ 0 };
}

size_t hp_areas_huge_bytes(const struct hp_areas *areas, struct hp_span span)
{
	size_t sum = 0;

	for (const struct hp_area *area = areas->items; area < areas->items + areas->count;
	     area++) {
		size_t common = hp_span_len(hp_span_common(area->mapping.span, span));

		sum += area->huge_bytes < common ? area->huge_bytes : common;
	}
	return sum;
}
