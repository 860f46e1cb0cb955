/* Finding the cache directory, and making sure that it is the user's own. */
#include "libhp/cache/cache.h"

#include <string.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/memory/pool.h"
#include "libhp/text/mountinfo.h"

#define HUGETLBFS_MAGIC 0x958458f6
#define TMPFS_MAGIC 0x01021994
#define DECIMAL "0123456789"
#define OPEN_TO_ALL 0755

struct search {
	const struct hp_settings *settings;
	enum hp_backend backend;
	int (*open_directory)(int mount, enum hp_reason *reason);
	int dir;
	enum hp_reason reason;
	bool takes_any_mount; /* and not only that of `pool reserve` */
};

struct hp_fitness hp_cache_judge(const struct statfs *fs)
{
	bool is_hugetlbfs = (uint32_t)fs->f_type == HUGETLBFS_MAGIC;
	enum hp_backend backend = is_hugetlbfs ? HP_POOL : HP_SHM;

	if (!is_hugetlbfs && fs->f_type != TMPFS_MAGIC)
		return (struct hp_fitness){ HP_SMALL, HP_MOUNT_WRONG_TYPE };
	if (is_hugetlbfs && (size_t)fs->f_bsize != HP_HUGE_SIZE)
		return (struct hp_fitness){ HP_SMALL, HP_MOUNT_WRONG_PAGE_SIZE };
	if (fs->f_flags & ST_NOEXEC)
		return (struct hp_fitness){ backend, HP_MOUNT_NOEXEC };
	return (struct hp_fitness){ backend,
				    fs->f_flags & ST_RDONLY ? HP_MOUNT_READ_ONLY : HP_MOUNT_FIT };
}

static struct hp_fitness judge_file(int fd)
{
	struct statfs fs = { 0 };

	hp_sys(fstatfs, fd, &fs);
	return hp_cache_judge(&fs);
}

enum hp_backend hp_cache_backend(int fd)
{
	return judge_file(fd).backend;
}

bool hp_cache_is_fit(int fd, enum hp_backend backend)
{
	struct hp_fitness fitness = judge_file(fd);

	return fitness.backend == backend && fitness.fault != HP_MOUNT_NOEXEC;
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
	struct stat st = { 0 };
	int dir;

	hp_strbuf_printf(&HP_STRBUF(name), HP_CACHE_PREFIX "%u", uid);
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

static bool may_use(const struct search *search, int mount, const char *path)
{
	if (!hp_cache_is_fit(mount, search->backend))
		return false;
	if (search->backend == HP_POOL && search->settings->has_budget)
		return hp_pool_has_budget(mount);
	return search->takes_any_mount || strcmp(path, HP_CACHE_MOUNT) == 0 ||
	       hp_pool_has_budget(mount);
}

static bool open_mount(const char *path, void *context)
{
	struct search *search = context;
	int mount = hp_sys_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);

	if (mount < 0) {
		search->reason = hp_reason_of(mount, search->reason);
	} else if (may_use(search, mount, path)) {
		/*
		 * There is a budget, so any failure has another cause, such as a read-only mount.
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
	struct hp_mountinfo mount;

	return !hp_mountinfo_parse(line, &mount) || strcmp(mount.type, "hugetlbfs") != 0 ||
	       !open_mount(mount.path, search);
}

static bool open_from_table(void *context)
{
	struct search *search = context;

	hp_proc_lines(HP_SELF "/mountinfo", try_mount_line, search);
	return search->dir >= 0;
}

/* The usual places come first, so most hosts need not read a long mount table. */
bool hp_cache_search(hp_try_mount_fn *try_mount, bool (*try_table)(void *context), void *context)
{
	return try_mount(HP_CACHE_MOUNT, context) || try_mount("/dev/hugepages", context) ||
	       try_table(context);
}

/*
 * HUGEPAGE_CACHE applies to the pool if it is on hugetlbfs, and to shm if it is on tmpfs. Anywhere
 * else it applies to both, so that both report the mistake.
 */
static bool is_named_for(const struct hp_settings *settings, enum hp_backend backend)
{
	int mount =
		settings->cache ? hp_sys_open(AT_FDCWD, settings->cache, O_PATH | O_DIRECTORY) : -1;
	enum hp_backend suited = mount < 0 ? HP_SMALL : hp_cache_backend(mount);

	hp_sys_close(mount);
	return settings->cache && (suited == backend || suited == HP_SMALL);
}

bool hp_cache_is_wanted(const struct hp_settings *settings, enum hp_backend backend)
{
	return backend == HP_POOL || is_named_for(settings, backend);
}

static int find_directory(struct search *search)
{
	const struct hp_settings *settings = search->settings;
	bool is_named = is_named_for(settings, search->backend);

	search->dir = -1;
	search->takes_any_mount = is_named || settings->backends_are_named;
	if (is_named)
		open_mount(settings->cache, search);
	else if (search->backend == HP_POOL)
		hp_cache_search(open_mount, open_from_table, search);
	return search->dir;
}

static int open_mount_itself(int mount, enum hp_reason *reason)
{
	*reason = HP_OK;
	return hp_sys_open(mount, ".", O_PATH);
}

bool hp_cache_has_given_pool(const struct hp_settings *settings)
{
	struct hp_settings given = { .cache = settings->cache };
	int mount = find_directory(
		&(struct search){ &given, HP_POOL, .open_directory = open_mount_itself });

	hp_sys_close(mount);
	return mount >= 0;
}

int hp_cache_open(const struct hp_settings *settings, enum hp_backend backend,
		  enum hp_reason *reason)
{
	struct search search = { settings, backend, open_own_directory,
				 .reason = backend == HP_POOL && settings->has_budget ?
						   HP_OVER_BUDGET :
						   HP_NO_CACHE };

	*reason = find_directory(&search) >= 0 ? HP_OK : search.reason;
	return search.dir;
}

/* A user who may not write to the mount has no directory, and can still use root's images. */
int hp_cache_open_for_all(const struct hp_settings *settings, enum hp_backend backend, int own)
{
	int dir;

	if (own < 0)
		return find_directory(&(struct search){ settings, backend,
							.open_directory = open_directory_for_all });
	if (settings->fills_for_all)
		hp_sys(mkdirat, own, "../" HP_CACHE_FOR_ALL, OPEN_TO_ALL);
	dir = open_roots_directory(own, "../" HP_CACHE_FOR_ALL);
	/* Whatever root's umask is. */
	if (settings->fills_for_all && dir >= 0)
		hp_sys(fchmod, dir, OPEN_TO_ALL);
	return dir;
}

int hp_cache_open_history(void)
{
	int mount = hp_sys_open(AT_FDCWD, HP_HISTORY_MOUNT, O_PATH | O_DIRECTORY);
	enum hp_reason reason;
	int dir = mount < 0 ? -1 : open_own_directory(mount, &reason);

	hp_sys_close(mount);
	return dir;
}

void hp_cache_name_image(struct hp_hash key, struct hp_image_type type,
			 char name[HP_IMAGE_NAME_SIZE])
{
	hp_strbuf_printf(&(struct hp_strbuf){ name, HP_IMAGE_NAME_SIZE, 0 },
			 HP_IMAGE_VERSION "%s-%016lx%016lx%s", type.backend == HP_SHM ? "s" : "",
			 key.high, key.low, type.is_elf ? ".so" : "");
}

static size_t take_digits(const char **cursor, const char *digits)
{
	const char *start = *cursor;

	while (*strchrnul(digits, **cursor))
		++*cursor;
	return *cursor - start;
}

/* Reads the name of an image or a draft. HP_SMALL for any other. */
static enum hp_backend take_image_name(const char **cursor)
{
	enum hp_backend backend;

	if (!hp_take(cursor, "v") || take_digits(cursor, DECIMAL) != 1)
		return HP_SMALL;
	backend = hp_take(cursor, "s") ? HP_SHM : HP_POOL;
	if (!hp_take(cursor, "-") ||
	    take_digits(cursor, DECIMAL "abcdef") != 2 * sizeof(struct hp_hash))
		return HP_SMALL;
	hp_take(cursor, ".so");
	hp_take(cursor, HP_DRAFT_ENDING);
	return backend;
}

bool hp_cache_is_image_name(const char *name)
{
	return take_image_name(&name) != HP_SMALL && !*name;
}

bool hp_cache_is_directory_name(const char *name)
{
	return hp_take(&name, HP_CACHE_PREFIX) &&
	       (hp_take(&name, "all") || hp_take(&name, "job") || take_digits(&name, DECIMAL)) &&
	       (!*name || *name == '/');
}

/* Whether @name, the end of @path, lies in a directory of ours. */
static bool is_in_cache(const char *path, const char *name)
{
	const char *directory = name;

	if (name == path)
		return false;
	for (directory--; directory > path && directory[-1] != '/';)
		directory--;
	return hp_cache_is_directory_name(directory);
}

struct hp_origin hp_cache_origin(const char *path)
{
	const char *name = hp_string_base_name(path);
	bool is_memfd = name == path + 1 && hp_take(&name, "memfd:");
	struct hp_origin origin = { HP_SMALL, false };

	if (!is_memfd && !is_in_cache(path, name))
		return origin;
	if (hp_take(&name, HP_JOB_CACHE))
		origin = (struct hp_origin){ HP_SHM, true };
	else if (hp_take(&name, HP_SHM_COPY))
		origin.backend = HP_SHM;
	else if (hp_take(&name, HP_POOL_COPY))
		origin.backend = HP_POOL;
	else
		origin = (struct hp_origin){ take_image_name(&name), true };
	hp_take(&name, " (deleted)");
	return *name || origin.backend == HP_SMALL ? (struct hp_origin){ HP_SMALL, false } : origin;
}
