#include "hugepagectl/host/hostwide/root.h"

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

int tree_read(const char *root, const char *path, struct bytes *bytes)
{
	char *name = cli_text("%s%s", root, path);
	int fd = hp_sys_open(AT_FDCWD, name, O_RDONLY);
	struct stat st = { 0 };
	long result = fd < 0 ? fd : hp_sys_fstat(fd, &st);

	if (!result && (!S_ISREG(st.st_mode) || st.st_size > MAX_FILE_SIZE))
		result = S_ISDIR(st.st_mode) ? -EISDIR : -EINVAL;
	*bytes = (struct bytes){ cli_must(calloc((result ? 0 : st.st_size) + 1, 1)), 0 };
	if (!result && (result = hp_file_read(fd, bytes->data, st.st_size, 0)) > 0)
		bytes->len = result;
	hp_sys_close(fd);
	free(name);
	return result < 0 ? (int)result : 0;
}

bool tree_has(const struct tree *tree, const char *path, struct bytes content)
{
	struct bytes old;
	bool has = !tree_read(tree->root, path, &old) && old.len == content.len &&
		   !memcmp(old.data, content.data, old.len);

	free(old.data);
	return has;
}

/* A symlink in another system's tree means that system's paths, and not ours. */
static int enter(const struct tree *tree, int dir, const char *name, bool makes)
{
	int flags = O_RDONLY | O_DIRECTORY | (*tree->root ? O_NOFOLLOW : 0);
	bool is_new = makes && !mkdirat(dir, name, 0755);
	int next = hp_sys_open(dir, name, flags);

	/* Whatever the umask is, every user's loader must get through. */
	if (is_new && next >= 0 && !fchmod(next, 0755))
		fsync(dir);
	close(dir);
	return next;
}

/* The directory that holds @path, or a negative errno. */
static int open_parent(const struct tree *tree, const char *path, bool makes)
{
	char *copy = cli_text("%s", path + 1), *rest = copy;
	int dir = hp_sys_open(AT_FDCWD, *tree->root ? tree->root : "/", O_RDONLY | O_DIRECTORY);

	for (const char *name; dir >= 0 && (name = strsep(&rest, "/")) && rest;)
		dir = enter(tree, dir, name, makes);
	free(copy);
	return dir;
}

static const char *explain(const struct tree *tree, int err)
{
	if (err == -EBUSY)
		return "it is a mount point; unmount it, or edit the file that is mounted there";
	if (err == -EPERM && !geteuid())
		return "it, or its directory, may be immutable; see lsattr";
	if (*tree->root && (err == -ELOOP || err == -ENOTDIR))
		return "a directory on the way is a symlink, or is no directory";
	return strerror(-err);
}

static int report(struct tree *tree, const char *verb, const char *path, int err)
{
	if (err)
		return cli_error("cannot %s %s%s: %s", verb, tree->root, path, explain(tree, err));
	tree->nr_changes++;
	if (tree->is_quiet)
		return 0;
	printf("%s%s ", tree->is_dry_run ? "would " : "", verb);
	cli_print_name(stdout, tree->root);
	puts(path);
	return 0;
}

/* The rename is the one moment of change. */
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

void tree_touch(const struct tree *tree, const char *path)
{
	int dir = tree->is_dry_run ? -1 : open_parent(tree, path, false);
	int fd = hp_sys_open(dir, hp_string_base_name(path), O_WRONLY | O_CREAT | O_EXCL);

	if (fd >= 0)
		fchmod(fd, 0644);
	hp_sys_close(fd);
	hp_sys_close(dir);
}

int tree_put(struct tree *tree, const char *path, struct bytes content)
{
	int dir;

	if (tree_has(tree, path, content))
		return 0;
	if (tree->is_dry_run)
		return report(tree, "write", path, 0);
	dir = open_parent(tree, path, true);
	if (dir >= 0)
		dir = finish_draft(dir, path, write_draft(dir, hp_string_base_name(path), content));
	return report(tree, "write", path, dir);
}

int tree_link(struct tree *tree, const char *path, const char *target)
{
	int dir = open_parent(tree, path, !tree->is_dry_run);
	char old[PATH_MAX] = "";

	if (dir >= 0 && readlinkat(dir, hp_string_base_name(path), old, sizeof(old) - 1) < 0)
		*old = '\0';
	if (tree->is_dry_run || !strcmp(old, target)) {
		hp_sys_close(dir);
		return strcmp(old, target) != 0 ? report(tree, "link", path, 0) : 0;
	}
	if (dir >= 0) {
		unlinkat(dir, DRAFT, 0);
		dir = finish_draft(dir, path, symlinkat(target, dir, DRAFT) ? -errno : 0);
	}
	return report(tree, "link", path, dir);
}

int tree_remove(struct tree *tree, const char *path)
{
	const char *name = hp_string_base_name(path);
	int dir = open_parent(tree, path, false), err = dir < 0 ? dir : 0;
	struct stat st;

	if (!err && fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW))
		err = -errno;
	if (!err && !tree->is_dry_run && (unlinkat(dir, name, 0) || fsync(dir)))
		err = -errno;
	hp_sys_close(dir);
	return err == -ENOENT ? 0 : report(tree, "remove", path, err);
}

void tree_remove_empty(const struct tree *tree, const char *path, const char *top)
{
	char *rest = cli_text("%s", path), *slash;

	while (!tree->is_dry_run && (slash = strrchr(rest, '/')) && slash >= rest + strlen(top)) {
		int dir;

		*slash = '\0';
		dir = open_parent(tree, rest, false);
		if (dir >= 0)
			unlinkat(dir, hp_string_base_name(rest), AT_REMOVEDIR);
		hp_sys_close(dir);
	}
	free(rest);
}
