#include "hugepagectl/host/fitness.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/util/cli.h"

const struct hp_mount *fitness_mount_of(const struct hp_host *host, const char *directory)
{
	const struct hp_mount *best = NULL;
	char real[PATH_MAX];

	if (hp_sysroot_is_live(host->root))
		directory = realpath(directory, real);
	for (size_t i = 0; directory && i < host->mounts.count; i++) {
		const struct hp_mount *mount = &host->mounts.list[i];
		size_t len = strlen(mount->path);

		if (mount->type == HP_MOUNT_HUGETLBFS && !strncmp(directory, mount->path, len) &&
		    (!directory[len] || directory[len] == '/') &&
		    (!best || len > strlen(best->path)))
			best = mount;
	}
	return best;
}

struct hp_fitness fitness_of_mount(const struct hp_mount *mount)
{
	struct statfs fs = { 0 };

	if (mount && mount->type == HP_MOUNT_HUGETLBFS) {
		fs.f_type = HUGETLBFS_MAGIC;
		fs.f_bsize = (long)mount->page_size;
		fs.f_flags = (mount->noexec ? ST_NOEXEC : 0) | (mount->read_only ? ST_RDONLY : 0);
	}
	return hp_cache_judge(&fs);
}

char *fitness_own_directory(const char *directory)
{
	return cli_text("%s/" HP_CACHE_PREFIX "%u", directory, geteuid());
}

static struct hp_fitness judge_live(const char *directory)
{
	char *own = fitness_own_directory(directory);
	struct statfs fs = { 0 };
	struct hp_fitness fitness;

	statfs(directory, &fs);
	fitness = hp_cache_judge(&fs);
	if (!fitness.fault && access(directory, W_OK | X_OK) && access(own, W_OK | X_OK))
		fitness.fault = HP_MOUNT_NOT_WRITABLE;
	free(own);
	return fitness;
}

static bool mode_lets_us_write(const struct hp_mount *mount)
{
	int shift = mount->uid == geteuid() ? 6 : mount->gid == getegid() ? 3 : 0;

	return geteuid() == 0 || (mount->mode >> shift & (W_OK | X_OK)) == (W_OK | X_OK);
}

struct hp_fitness fitness_of(const struct hp_host *host, const char *directory)
{
	const struct hp_mount *mount = fitness_mount_of(host, directory);
	struct hp_fitness fitness = fitness_of_mount(mount);

	if (hp_sysroot_is_live(host->root))
		return judge_live(directory);
	if (mount && !fitness.fault && !mode_lets_us_write(mount))
		fitness.fault = HP_MOUNT_NOT_WRITABLE;
	return fitness;
}

const char *fitness_fault_text(enum hp_mount_fault fault)
{
	static const char *const texts[] = {
		[HP_MOUNT_FIT] = "",
		[HP_MOUNT_WRONG_TYPE] = "is not a directory on hugetlbfs or tmpfs",
		[HP_MOUNT_WRONG_PAGE_SIZE] = "has pages of another size than 2 MiB",
		[HP_MOUNT_NOEXEC] = "is mounted noexec",
		[HP_MOUNT_READ_ONLY] = "is mounted read-only",
		[HP_MOUNT_NOT_WRITABLE] = "is not writable for you",
	};

	return texts[fault];
}
