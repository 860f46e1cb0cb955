#include "hugepagectl/host/mounts.h"

#include <errno.h>
#include <fts.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/mountinfo.h"
#include "libhp/base/span.h"
#include "libhp/settings/settings.h"

/* Returns whether the hugetlb controller is among @options. */
static bool apply_options(struct hp_mount *mount, char *options)
{
	bool has_hugetlb = false;
	char *value;

	while ((value = strsep(&options, ","))) {
		const char *name = strsep(&value, "=");

		mount->read_only |= !strcmp(name, "ro");
		mount->noexec |= !strcmp(name, "noexec");
		mount->charges_memory |= !strcmp(name, "memory_hugetlb_accounting");
		has_hugetlb |= !strcmp(name, "hugetlb");
		if (!value)
			continue;
		if (!strcmp(name, "pagesize"))
			hp_size_parse(value, &mount->page_size);
		else if (!strcmp(name, "size"))
			hp_size_parse(value, &mount->max_size);
		else if (!strcmp(name, "mode"))
			mount->mode = strtoul(value, NULL, 8) & ALLPERMS;
		else if (!strcmp(name, "uid"))
			mount->uid = strtoul(value, NULL, 10);
		else if (!strcmp(name, "gid"))
			mount->gid = strtoul(value, NULL, 10);
	}
	return has_hugetlb;
}

/* False for a filesystem that is of no interest. */
static bool describe(const struct hp_mountinfo *fields, struct hp_mount *mount)
{
	bool has_hugetlb;

	*mount = (struct hp_mount){ .type = HP_MOUNT_HUGETLBFS, .mode = 0755 };
	apply_options(mount, fields->options);
	has_hugetlb = apply_options(mount, fields->super_options);
	if (!strcmp(fields->type, "cgroup2"))
		mount->type = HP_MOUNT_CGROUP2;
	else if (!strcmp(fields->type, "cgroup") && has_hugetlb)
		mount->type = HP_MOUNT_CGROUP1;
	else if (strcmp(fields->type, "hugetlbfs") != 0)
		return false;
	return true;
}

static void drop_covered(struct hp_mounts *mounts, const char *path)
{
	for (size_t i = 0; i < mounts->count; i++) {
		struct hp_mount *mount = &mounts->list[i];

		if (strcmp(mount->path, path) != 0)
			continue;
		free(mount->path);
		free(mount->subtree);
		memmove(mount, mount + 1, (--mounts->count - i) * sizeof(*mount));
		return;
	}
}

static void add_line(struct hp_mounts *mounts, char *line)
{
	struct hp_mountinfo fields;
	struct hp_mount mount;

	if (!hp_mountinfo_parse(line, &fields))
		return;
	drop_covered(mounts, fields.path);
	if (!describe(&fields, &mount))
		return;
	mount.path = cli_must(strdup(fields.path));
	mount.subtree = cli_must(strdup(fields.subtree));
	*cli_append(mounts->list, mounts->count) = mount;
}

/* Closes @mountinfo. If that is NULL, errno says why. */
static int read_table(FILE *mountinfo, struct hp_mounts *mounts)
{
	size_t capacity = 0;
	char *line = NULL;

	*mounts = (struct hp_mounts){ 0 };
	if (!mountinfo)
		return -errno;
	while (getline(&line, &capacity, mountinfo) > 0)
		add_line(mounts, line);
	free(line);
	fclose(mountinfo);
	return 0;
}

int hp_mounts_read(const char *root, struct hp_mounts *mounts)
{
	return read_table(hp_sysroot_open(root, "/proc/self/mountinfo"), mounts);
}

int hp_mounts_read_file(const char *path, struct hp_mounts *mounts)
{
	return read_table(fopen(path, "re"), mounts);
}

void hp_mounts_free(struct hp_mounts *mounts)
{
	for (size_t i = 0; i < mounts->count; i++) {
		free(mounts->list[i].path);
		free(mounts->list[i].subtree);
	}
	free(mounts->list);
	*mounts = (struct hp_mounts){ 0 };
}

int hp_mount_resolve(const char *path, char resolved[PATH_MAX])
{
	char for_parent[PATH_MAX], for_name[PATH_MAX];
	size_t len;

	if (realpath(path, resolved))
		return 0;
	snprintf(for_parent, sizeof(for_parent), "%s", path);
	snprintf(for_name, sizeof(for_name), "%s", path);
	if (!*path || !realpath(dirname(for_parent), resolved))
		return -errno;
	len = strcmp(resolved, "/") ? strlen(resolved) : 0;
	snprintf(resolved + len, PATH_MAX - len, "/%s", basename(for_name));
	return 0;
}

long hp_mount_pages(const char *directory)
{
	char *roots[] = { (char *)directory, NULL };
	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_XDEV | FTS_NOCHDIR, NULL);
	const FTSENT *entry;
	long nr_pages = 0;

	if (!walk)
		return 0;
	while ((entry = fts_read(walk)))
		if (entry->fts_info == FTS_F)
			nr_pages += entry->fts_statp->st_blocks / (long)(HP_HUGE_SIZE / S_BLKSIZE);
	fts_close(walk);
	return nr_pages;
}

json_t *hp_mount_describe(const struct hp_mount *mount)
{
	return json_pack("{so so so sI sI sb sb}", "page_bytes", cli_json_size(mount->page_size),
			 "max_bytes", cli_json_size(mount->max_size), "mode",
			 json_sprintf("%04o", mount->mode), "uid", (json_int_t)mount->uid, "gid",
			 (json_int_t)mount->gid, "read_only", mount->read_only, "noexec",
			 mount->noexec);
}
