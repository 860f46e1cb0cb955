#include "hugepagectl/host/hostwide/rootfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/file.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/elf/attributes.h"

#define MAX_FILE_SIZE (64 << 20)
#define DRAFT ".libhp-new"

int rootfs_read(const char *root, const char *path, struct bytes *bytes)
{
	int fd = hp_sys_open(AT_FDCWD, cli_format("%s%s", root, path), O_RDONLY);
	struct stat st = { 0 };
	long result = fd < 0 ? fd : hp_sys_fstat(fd, &st);

	if (!result && (!S_ISREG(st.st_mode) || st.st_size > MAX_FILE_SIZE))
		result = S_ISDIR(st.st_mode) ? -EISDIR : -EINVAL;
	*bytes = (struct bytes){ cli_keep(calloc((result ? 0 : st.st_size) + 1, 1)), 0 };
	if (!result && (result = hp_file_read(fd, bytes->data, st.st_size, 0)) > 0)
		bytes->len = result;
	hp_sys_close(fd);
	return result < 0 ? (int)result : 0;
}

bool rootfs_has(const struct rootfs *rootfs, const char *path, struct bytes content)
{
	struct bytes old;

	return !rootfs_read(rootfs->root, path, &old) && old.len == content.len &&
	       !memcmp(old.data, content.data, old.len);
}

/* A symlink in another system refers to that system's paths, so it is not followed. */
static int enter(const struct rootfs *rootfs, int dir, const char *name, bool makes)
{
	int flags = O_RDONLY | O_DIRECTORY | (*rootfs->root ? O_NOFOLLOW : 0);
	bool is_new = makes && !mkdirat(dir, name, 0755);
	int next = hp_sys_open(dir, name, flags);

	/* Whatever the umask is, every user's loader must get through. */
	if (is_new && next >= 0 && !fchmod(next, 0755))
		fsync(dir);
	close(dir);
	return next;
}

/* The directory that holds @path, or a negative errno. */
static int open_parent(const struct rootfs *rootfs, const char *path, bool makes)
{
	char *rest = cli_keep(strdup(path + 1));
	int dir = hp_sys_open(AT_FDCWD, *rootfs->root ? rootfs->root : "/", O_RDONLY | O_DIRECTORY);

	for (const char *name; dir >= 0 && (name = strsep(&rest, "/")) && rest;)
		dir = enter(rootfs, dir, name, makes);
	return dir;
}

static const char *explain(const struct rootfs *rootfs, int err)
{
	if (err == -EBUSY)
		return "it is a mount point; unmount it, or edit the file that is mounted there";
	if (err == -EPERM && !geteuid())
		return "it, or its directory, may be immutable; see lsattr";
	if (*rootfs->root && (err == -ELOOP || err == -ENOTDIR))
		return "a directory on the way is a symlink, or is no directory";
	return strerror(-err);
}

static int report(struct rootfs *rootfs, const char *verb, const char *path, int err)
{
	if (err)
		return cli_error("cannot %s %s%s: %s", verb, rootfs->root, path,
				 explain(rootfs, err));
	rootfs->nr_changes++;
	if (!rootfs->is_quiet)
		printf("%s%s %s%s\n", rootfs->is_dry_run ? "would " : "", verb,
		       cli_name(rootfs->root), path);
	return 0;
}

/* Nothing changes until the rename, which is atomic. */
static int finish_draft(int dir, const char *path, int err)
{
	if (!err && (renameat(dir, DRAFT, dir, hp_string_base_name(path)) || fsync(dir)))
		err = -errno;
	if (err)
		unlinkat(dir, DRAFT, 0);
	close(dir);
	return err;
}

/* The old file's attributes include its SELinux label, without which services may not read it. */
static int write_draft(int dir, const char *name, struct bytes content)
{
	int old = hp_sys_open(dir, name, O_RDONLY), fd, err;

	unlinkat(dir, DRAFT, 0);
	fd = hp_sys_open(dir, DRAFT, O_WRONLY | O_CREAT | O_EXCL);
	err = fd < 0 ? fd : 0;
	errno = ENOSPC; /* for a short write */
	if (!err &&
	    (write(fd, content.data, content.len) != (ssize_t)content.len || fchmod(fd, 0644)))
		err = -errno;
	if (!err && old >= 0)
		err = hp_attributes_copy(old, fd);
	if (!err && fsync(fd))
		err = -errno;
	hp_sys_close(fd);
	hp_sys_close(old);
	return err;
}

void rootfs_touch(const struct rootfs *rootfs, const char *path)
{
	int dir = rootfs->is_dry_run ? -1 : open_parent(rootfs, path, false);
	int fd = hp_sys_open(dir, hp_string_base_name(path), O_WRONLY | O_CREAT | O_EXCL);

	if (fd >= 0)
		fchmod(fd, 0644);
	hp_sys_close(fd);
	hp_sys_close(dir);
}

int rootfs_put(struct rootfs *rootfs, const char *path, struct bytes content)
{
	int dir;

	if (rootfs_has(rootfs, path, content))
		return 0;
	if (rootfs->is_dry_run)
		return report(rootfs, "write", path, 0);
	dir = open_parent(rootfs, path, true);
	if (dir >= 0)
		dir = finish_draft(dir, path, write_draft(dir, hp_string_base_name(path), content));
	return report(rootfs, "write", path, dir);
}

int rootfs_link(struct rootfs *rootfs, const char *path, const char *target)
{
	int dir = open_parent(rootfs, path, !rootfs->is_dry_run);
	char old[PATH_MAX] = "";

	if (dir >= 0 && readlinkat(dir, hp_string_base_name(path), old, sizeof(old) - 1) < 0)
		*old = '\0';
	if (rootfs->is_dry_run || !strcmp(old, target)) {
		hp_sys_close(dir);
		return strcmp(old, target) != 0 ? report(rootfs, "link", path, 0) : 0;
	}
	if (dir >= 0) {
		unlinkat(dir, DRAFT, 0);
		dir = finish_draft(dir, path, symlinkat(target, dir, DRAFT) ? -errno : 0);
	}
	return report(rootfs, "link", path, dir);
}

int rootfs_remove(struct rootfs *rootfs, const char *path)
{
	const char *name = hp_string_base_name(path);
	int dir = open_parent(rootfs, path, false), err = dir < 0 ? dir : 0;
	struct stat st;

	if (!err && fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW))
		err = -errno;
	if (!err && !rootfs->is_dry_run && (unlinkat(dir, name, 0) || fsync(dir)))
		err = -errno;
	hp_sys_close(dir);
	return err == -ENOENT ? 0 : report(rootfs, "remove", path, err);
}

void rootfs_remove_empty(const struct rootfs *rootfs, const char *path, const char *top)
{
	char *rest = cli_keep(strdup(path)), *slash;

	while (!rootfs->is_dry_run && (slash = strrchr(rest, '/')) && slash >= rest + strlen(top)) {
		int dir;

		*slash = '\0';
		dir = open_parent(rootfs, rest, false);
		if (dir >= 0)
			unlinkat(dir, hp_string_base_name(rest), AT_REMOVEDIR);
		hp_sys_close(dir);
	}
}
