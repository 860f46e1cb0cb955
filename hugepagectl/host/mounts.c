#include "hugepagectl/host/mounts.h"

#include <fts.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/proc.h"
#include "libhp/text/mountinfo.h"

static void apply_options(struct hp_mount *mount, char *options)
{
	char *value;

	while ((value = strsep(&options, ","))) {
		const char *name = strsep(&value, "=");

		mount->read_only |= !strcmp(name, "ro");
		mount->noexec |= !strcmp(name, "noexec");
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
}

static bool add_line(char *line, void *context)
{
	struct hp_mount mount = { .mode = 0755 };
	struct hp_mounts *mounts = context;
	struct hp_mountinfo fields;
	size_t nr_uncovered = 0;

	if (!hp_mountinfo_parse(line, &fields))
		return true;
	for (size_t i = 0; i < mounts->count; i++)
		if (strcmp(mounts->list[i].path, fields.path) != 0)
			mounts->list[nr_uncovered++] = mounts->list[i];
	mounts->count = nr_uncovered;
	if (strcmp(fields.type, "hugetlbfs") != 0)
		return true;
	mount.path = cli_format("%s", fields.path);
	apply_options(&mount, fields.options);
	apply_options(&mount, fields.super_options);
	*cli_append(mounts->list, mounts->count) = mount;
	return true;
}

struct hp_mounts hp_mounts_read(const char *mountinfo)
{
	struct hp_mounts mounts = { 0 };

	hp_proc_lines(mountinfo, add_line, &mounts);
	if (mounts.list)
		cli_keep(mounts.list);
	return mounts;
}

const struct hp_mount *hp_mounts_find(const struct hp_mounts *mounts, const char *directory)
{
	for (size_t i = mounts->count; i--;)
		if (hp_mountinfo_below(mounts->list[i].path, directory))
			return &mounts->list[i];
	return NULL;
}

struct hp_fitness hp_mount_judge(const struct hp_mount *mount)
{
	struct statfs fs = { 0 };
	struct hp_fitness fitness;
	int shift;

	if (!mount)
		return hp_cache_judge(&fs);
	fs.f_type = HUGETLBFS_MAGIC;
	fs.f_bsize = (long)mount->page_size;
	fs.f_flags = (mount->noexec ? ST_NOEXEC : 0) | (mount->read_only ? ST_RDONLY : 0);
	fitness = hp_cache_judge(&fs);
	shift = mount->uid == geteuid() ? 6 : mount->gid == getegid() ? 3 : 0;
	if (!fitness.fault && geteuid() && (mount->mode >> shift & (W_OK | X_OK)) != (W_OK | X_OK))
		fitness.fault = HP_MOUNT_NOT_WRITABLE;
	return fitness;
}

const char *hp_mount_own_directory(const char *directory)
{
	return cli_format("%s/" HP_CACHE_PREFIX "%u", directory, geteuid());
}

struct hp_fitness hp_mount_judge_directory(const char *directory)
{
	struct statfs fs = { 0 };
	struct hp_fitness fitness;

	statfs(directory, &fs);
	fitness = hp_cache_judge(&fs);
	if (!fitness.fault && access(directory, W_OK | X_OK) &&
	    access(hp_mount_own_directory(directory), W_OK | X_OK))
		fitness.fault = HP_MOUNT_NOT_WRITABLE;
	return fitness;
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
