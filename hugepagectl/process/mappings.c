#include "hugepagectl/process/mappings.h"

#include <errno.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "libhp/cache/cache.h"

int mappings_read(pid_t pid, struct mappings *mappings)
{
	char path[32], *line = NULL;
	struct hp_mapping mapping;
	size_t size = 0;
	FILE *maps;

	*mappings = (struct mappings){ 0 };
	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	maps = fopen(path, "re");
	if (!maps)
		return errno == ENOENT ? -ESRCH : -errno;
	while (getline(&line, &size, maps) > 0) {
		*strchrnul(line, '\n') = '\0';
		if (!hp_mapping_parse(line, &mapping))
			continue;
		mapping.path = cli_must(strdup(mapping.path));
		*cli_append(mappings->items, mappings->count) = mapping;
	}
	free(line);
	fclose(maps);
	return 0;
}

void mappings_free(struct mappings *mappings)
{
	for (size_t i = 0; i < mappings->count; i++)
		free((char *)mappings->items[i].path);
	free(mappings->items);
	*mappings = (struct mappings){ 0 };
}

bool mapping_is_image(const struct hp_mapping *mapping)
{
	return hp_cache_origin(mapping->path).is_shared;
}

bool mapping_may_be_moved(const struct hp_mapping *mapping)
{
	return !mapping->inode || hp_cache_origin(mapping->path).backend != HP_SMALL;
}

const struct hp_mapping *mappings_next_file(const struct mappings *mappings, size_t index, int step)
{
	for (size_t next = index + step; next < mappings->count; index = next, next += step) {
		const struct hp_mapping *low = &mappings->items[step > 0 ? index : next];

		if (low->span.end != low[1].span.start)
			return NULL;
		if (!mapping_may_be_moved(&mappings->items[next]))
			return &mappings->items[next];
	}
	return NULL;
}
