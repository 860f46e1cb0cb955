#include "hugepagectl/host/cgroup.h"

#include <stdlib.h>
#include <string.h>

#include "hugepagectl/host/sysroot.h"
#include "libhp/base/mountinfo.h"
#include "libhp/base/span.h"

/* cgroup v1 shows "no limit" as LONG_MAX, rounded down to some page size. */
#define UNLIMITED_FROM (LONG_MAX / 2)

/* Each version limits pages that are touched, and pages that are reserved. */
static const struct counter {
	enum hp_mount_type type;
	const char *limit, *usage;
} counters[] = {
	{ HP_MOUNT_CGROUP1, "limit_in_bytes", "usage_in_bytes" },
	{ HP_MOUNT_CGROUP1, "rsvd.limit_in_bytes", "rsvd.usage_in_bytes" },
	{ HP_MOUNT_CGROUP2, "max", "current" },
	{ HP_MOUNT_CGROUP2, "rsvd.max", "rsvd.current" },
};

static void note_limit(const char *root, const char *directory, const struct counter *counter,
		       struct hp_cgroup *cgroup)
{
	long limit = hp_sysroot_number(root, "%s/hugetlb.2MB.%s", directory, counter->limit);
	long used = hp_sysroot_number(root, "%s/hugetlb.2MB.%s", directory, counter->usage);
	bool is_first = cgroup->limit_bytes == HP_NO_LIMIT;

	if (limit < 0 || limit >= UNLIMITED_FROM)
		return;
	if (used < 0)
		used = 0;
	if (is_first || limit < cgroup->lowest_bytes)
		cgroup->lowest_bytes = limit;
	if (!is_first && limit - used >= cgroup->limit_bytes - cgroup->used_bytes)
		return;
	cgroup->limit_bytes = limit;
	cgroup->used_bytes = used;
	snprintf(cgroup->file, sizeof(cgroup->file), "%s/hugetlb.2MB.%s", directory,
		 counter->limit);
}

static void note_memory_limit(const char *root, const char *directory, struct hp_cgroup *cgroup)
{
	long limit = hp_sysroot_number(root, "%s/memory.max", directory);

	if (limit < 0 || (cgroup->memory_bytes != HP_NO_LIMIT && limit >= cgroup->memory_bytes))
		return;
	cgroup->memory_bytes = limit;
	snprintf(cgroup->memory_file, sizeof(cgroup->memory_file), "%s/memory.max", directory);
}

static void walk_up(const char *root, const struct hp_mount *mount, const char *group,
		    struct hp_cgroup *cgroup)
{
	const char *relative = hp_mountinfo_below(mount->subtree, group);
	char directory[PATH_MAX - 64], *slash;

	if (!relative || (size_t)snprintf(directory, sizeof(directory), "%s%s", mount->path,
					  relative) >= sizeof(directory))
		return;
	do {
		for (size_t i = 0; i < HP_ARRAY_SIZE(counters); i++)
			if (counters[i].type == mount->type)
				note_limit(root, directory, &counters[i], cgroup);
		if (mount->charges_memory)
			note_memory_limit(root, directory, cgroup);
		slash = strrchr(directory + strlen(mount->path), '/');
		if (slash)
			*slash = '\0';
	} while (slash);
}

static bool lists_hugetlb(char *controllers)
{
	const char *name;

	while ((name = strsep(&controllers, ",")))
		if (!strcmp(name, "hugetlb"))
			return true;
	return false;
}

/* @line is "ID:CONTROLLERS:GROUP"; the unified hierarchy lists no controllers. */
static void follow_line(const char *root, char *line, const struct hp_mounts *mounts,
			struct hp_cgroup *cgroup)
{
	enum hp_mount_type type;
	char *controllers;

	line[strcspn(line, "\n")] = '\0';
	strsep(&line, ":");
	controllers = strsep(&line, ":");
	if (!line)
		return;
	type = *controllers ? HP_MOUNT_CGROUP1 : HP_MOUNT_CGROUP2;
	if (type == HP_MOUNT_CGROUP1 && !lists_hugetlb(controllers))
		return;
	for (size_t i = 0; i < mounts->count; i++)
		if (mounts->list[i].type == type)
			walk_up(root, &mounts->list[i], line, cgroup);
}

long hp_cgroup_pages_left(const struct hp_cgroup *cgroup)
{
	if (cgroup->limit_bytes == HP_NO_LIMIT)
		return LONG_MAX;
	return (cgroup->limit_bytes - cgroup->used_bytes) / (long)HP_HUGE_SIZE;
}

void hp_cgroup_read(const char *root, FILE *membership, const struct hp_mounts *mounts,
		    struct hp_cgroup *cgroup)
{
	size_t capacity = 0;
	char *line = NULL;

	*cgroup = (struct hp_cgroup){ .lowest_bytes = HP_NO_LIMIT,
				      .limit_bytes = HP_NO_LIMIT,
				      .memory_bytes = HP_NO_LIMIT };
	while (membership && getline(&line, &capacity, membership) > 0)
		follow_line(root, line, mounts, cgroup);
	free(line);
}
