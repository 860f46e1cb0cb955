#include "hugepagectl/process/mappings.h"

#include <errno.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "libhp/base/string.h"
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

/* Whether @path is MOUNT/libhp-UID/NAME, where NAME starts with @prefix. */
static bool is_in_cache(const char *path, const char *prefix)
{
	const char *name = hp_string_base_name(path), *directory = name;

	if (name == path || !hp_string_starts(name, prefix))
		return false;
	for (directory--; directory > path && directory[-1] != '/';)
		directory--;
	return hp_string_starts(directory, HP_CACHE_PREFIX);
}

bool mapping_is_image(const struct hp_mapping *mapping)
{
	return is_in_cache(mapping->path, "v");
}

bool mapping_is_private_copy(const struct hp_mapping *mapping)
{
	return hp_string_starts(mapping->path, "/memfd:libhp") ||
	       is_in_cache(mapping->path, HP_PRIVATE_COPY);
}

bool mapping_may_be_moved(const struct hp_mapping *mapping)
{
	return !mapping->inode || mapping_is_image(mapping) || mapping_is_private_copy(mapping);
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
