/* Finding the cache directory, and making sure that it is the user's own. */
#include "libhp/cache/cache.h"

#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/pool.h"

#define HUGETLBFS_MAGIC 0x958458f6

#define OPEN_TO_ALL 0755

struct search {
	const struct hp_settings *settings;
	int (*open_directory)(int mount, enum hp_reason *reason);
	int dir;
	enum hp_reason reason;
};

bool hp_cache_is_fit(int fd)
{
	struct statfs fs = { 0 };

	return !hp_sys(fstatfs, fd, &fs) && (uint32_t)fs.f_type == HUGETLBFS_MAGIC &&
	       (size_t)fs.f_bsize == HP_HUGE_SIZE && !(fs.f_flags & ST_NOEXEC);
}

bool hp_cache_is_trusted(const struct stat *st, uid_t uid, int mount)
{
	struct stat top;

	if (hp_cache_is_private(st, uid))
		return true;
	return S_ISDIR(st->st_mode) && st->st_uid == uid && !(st->st_mode & S_IWOTH) &&
	       !hp_sys(newfstatat, mount, ".", &top, 0) && !top.st_uid &&
	       top.st_gid == st->st_gid &&
	       (top.st_mode & (S_ISGID | S_IWGRP | S_IWOTH)) == (S_ISGID | S_IWGRP);
}

/* Whoever can write to the directory can put code into the user's processes. */
static int open_own_directory(int mount, enum hp_reason *reason)
{
	uid_t uid = hp_sys(geteuid, 0);
	char name[24];
	struct hp_strbuf text = HP_STRBUF(name);
	struct stat st = { 0 };
	int dir;

	hp_strbuf_add(&text, HP_CACHE_PREFIX);
	hp_strbuf_number(&text, uid, 10, 1);
	if (hp_sys(newfstatat, mount, name, &st, AT_SYMLINK_NOFOLLOW) == -ENOENT) {
		hp_sys(mkdirat, mount, name, S_IRWXU);
		hp_sys(newfstatat, mount, name, &st, AT_SYMLINK_NOFOLLOW);
	}
	/* A umask may have taken the owner's own rights away, now or in an earlier process. */
	if (hp_cache_is_private(&st, uid) && ~st.st_mode & S_IRWXU)
		hp_sys(fchmodat, mount, name, S_IRWXU);
	dir = hp_sys_open(mount, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
	if (dir >= 0 && !hp_sys_fstat(dir, &st) && hp_cache_is_trusted(&st, uid, mount))
		return dir;
	if (dir != -ENOENT)
		*reason = hp_reason_of(dir, HP_CACHE_UNSAFE);
	hp_sys_close(dir);
	return -1;
}

static int open_roots_directory(int at, const char *path)
{
	int dir = hp_sys_open(at, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
	struct stat st;

	if (dir >= 0 && !hp_sys_fstat(dir, &st) && hp_cache_is_private(&st, 0))
		return dir;
	hp_sys_close(dir);
	return -1;
}

static int open_directory_for_all(int mount, enum hp_reason *reason)
{
	*reason = HP_NO_CACHE;
	return open_roots_directory(mount, HP_CACHE_FOR_ALL);
}

static bool open_mount(const char *path, void *context)
{
	struct search *search = context;
	int mount = hp_sys_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);

	if (mount < 0) {
		search->reason = hp_reason_of(mount, search->reason);
	} else if (hp_cache_is_fit(mount) &&
		   (!search->settings->has_budget || hp_pool_has_budget(mount))) {
		/* There is a budget, so a failure now has another cause, such as a read-only mount.
		 */
		if (search->reason == HP_OVER_BUDGET)
			search->reason = HP_NO_CACHE;
		search->dir = search->open_directory(mount, &search->reason);
	}
	hp_sys_close(mount);
	return search->dir >= 0;
}

static bool try_mount_line(char *line, void *search)
{
	const char *point = hp_mount_parse_hugetlbfs(line);

	return !point || !open_mount(point, search);
}

static bool open_from_table(void *context)
{
	struct search *search = context;

	hp_proc_lines("/proc/self/mounts", try_mount_line, search);
	return search->dir >= 0;
}

/* The usual places spare most hosts a read of a long mount table. */
bool hp_cache_search(hp_try_mount_fn *try_mount, bool (*try_table)(void *context), void *context)
{
	return try_mount(HP_CACHE_MOUNT, context) || try_mount("/dev/hugepages", context) ||
	       try_table(context);
}

static int find_directory(struct search *search)
{
	if (search->settings->cache)
		open_mount(search->settings->cache, search);
	else
		hp_cache_search(open_mount, open_from_table, search);
	return search->dir;
}

int hp_cache_open(const struct hp_settings *settings, enum hp_reason *reason)
{
	struct search search = { settings, open_own_directory, -1,
				 settings->has_budget ? HP_OVER_BUDGET : HP_NO_CACHE };

	*reason = find_directory(&search) >= 0 ? HP_OK : search.reason;
	return search.dir;
}

/* A user who may not write to the mount has no directory, and can still use root's images. */
int hp_cache_open_for_all(const struct hp_settings *settings, int own)
{
	int dir;

	if (own < 0)
		return find_directory(
			&(struct search){ settings, open_directory_for_all, -1, HP_OK });
	if (settings->fills_for_all)
		hp_sys(mkdirat, own, "../" HP_CACHE_FOR_ALL, OPEN_TO_ALL);
	dir = open_roots_directory(own, "../" HP_CACHE_FOR_ALL);
	/* Whatever root's umask is. */
	if (settings->fills_for_all && dir >= 0)
		hp_sys(fchmod, dir, OPEN_TO_ALL);
	return dir;
}

int hp_cache_open_substitute(void)
{
	int mount = hp_sys_open(AT_FDCWD, HP_CACHE_SUBSTITUTE, O_PATH | O_DIRECTORY);
	enum hp_reason reason;
	int dir = mount < 0 ? -1 : open_own_directory(mount, &reason);

	hp_sys_close(mount);
	return dir;
}

void hp_cache_name_image(struct hp_hash key, bool is_elf, char name[HP_IMAGE_NAME_SIZE])
{
	struct hp_strbuf text = { name, HP_IMAGE_NAME_SIZE, 0 };

	hp_strbuf_add(&text, HP_IMAGE_VERSION);
	hp_strbuf_number(&text, key.high, 16, 16);
	hp_strbuf_number(&text, key.low, 16, 16);
	hp_strbuf_add(&text, is_elf ? ".so" : "");
}
