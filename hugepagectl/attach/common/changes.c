#include "hugepagectl/attach/common/changes.h"

#include <stdio.h>

struct change *changes_add(struct changes *changes, const char *path)
{
	struct change *change;

	changes->count += changes->count < MAX_CHANGES;
	change = &changes->items[changes->count - 1];
	*change = (struct change){ .outcome.backend = HP_SMALL };
	snprintf(change->path, sizeof(change->path), "%s", path);
	return change;
}

size_t changes_huge_bytes(const struct changes *changes)
{
	size_t sum = 0;

	for (size_t i = 0; i < changes->count; i++)
		sum += changes->items[i].outcome.huge_bytes;
	return sum;
}
