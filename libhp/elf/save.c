#include "libhp/elf/save.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "libhp/elf/attributes.h"
#include "libhp/elf/edit.h"
#include "libhp/elf/patch.h"

static int patch_in_place(const struct hp_elf *elf, int fd)
{
	struct hp_privileges privileges;
	int err = hp_privileges_save(fd, &privileges), restored;

	if (err)
		return err;
	err = hp_elf_patch(elf, fd);
	/* A write that fails drops them too. */
	restored = hp_privileges_restore(fd, &privileges);
	return err ? err : restored;
}

/* No fsync(), which would wait for all of a large file that was just copied. */
static int save_in_place(const struct hp_elf *elf, const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), err;

	if (fd < 0)
		return -errno;
	err = patch_in_place(elf, fd);
	return close(fd) && !err ? -errno : err;
}

static int copy_range(int from, int to, off_t start, off_t end)
{
	if (lseek(to, start, SEEK_SET) < 0)
		return -errno;
	while (start < end) {
		ssize_t count = sendfile(to, from, &start, end - start);

		if (count == 0)
			return -ESTALE;
		if (count < 0 && errno != EINTR)
			return -errno;
	}
	return 0;
}

/* Shares the blocks where the filesystem can, and otherwise keeps the holes. */
static int copy_bytes(int from, int to, off_t size)
{
	int err = 0;

	if (!ioctl(to, FICLONE, from))
		return 0;
	if (ftruncate(to, size))
		return -errno;
	for (off_t end = 0; !err && end < size;) {
		off_t start = lseek(from, end, SEEK_DATA);

		if (start < 0)
			return errno == ENXIO ? 0 : -errno;
		end = lseek(from, start, SEEK_HOLE);
		err = end < 0 ? -errno : copy_range(from, to, start, end);
	}
	return err;
}

static int fill_copy(const struct hp_elf *elf, int fd)
{
	int err = copy_bytes(elf->fd, fd, elf->stat.st_size);

	if (!err)
		err = hp_elf_patch(elf, fd);
	if (!err)
		err = hp_attributes_copy(elf->fd, fd);
	if (!err && fsync(fd))
		err = -errno;
	return err;
}

/* A file to replace, and a new name in its directory. */
struct names {
	char target[PATH_MAX];
	char temporary[PATH_MAX + 32];
};

/* Returns the descriptor of the temporary file, or a negative errno. */
static int create_beside(const char *path, struct names *names)
{
	int fd;

	if (!realpath(path, names->target))
		return -errno;
	snprintf(names->temporary, sizeof(names->temporary), "%.*s/.hugepageedit-XXXXXX",
		 (int)(strrchr(names->target, '/') - names->target), names->target);
	fd = mkostemp(names->temporary, O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int save_copy(const struct hp_elf *elf, const char *path)
{
	struct names names;
	int fd = create_beside(path, &names), err;

	if (fd < 0)
		return fd;
	err = fill_copy(elf, fd);
	close(fd);
	if (!err && rename(names.temporary, names.target))
		err = -errno;
	if (err)
		unlink(names.temporary);
	return err;
}

static int save_with(int (*save)(const struct hp_elf *, const char *), struct hp_elf *elf,
		     const char *path)
{
	int err;

	if (elf->lacks_tail) {
		elf->flaw = HP_FLAW_SHORT_TAIL;
		return -ENOEXEC;
	}
	if (!hp_elf_is_changed(elf))
		return 0;
	err = save(elf, path);
	if (!err)
		memcpy(elf->saved, elf->phdr, elf->nr_phdr * sizeof(*elf->phdr));
	return err;
}

/* NSS has libfoo.chk. Others have .libfoo.so.1.hmac, which may lack the end of the version. */
bool hp_elf_breaks_checksum(const struct hp_elf *elf, const char *path, char found[PATH_MAX])
{
	static const char *const forms[][2] = {
		{ "", "chk" }, { ".", "hmac" }, { "", "hmac" }, { "fipscheck/", "hmac" }
	};
	char real[PATH_MAX], *name, *dot;
	bool adds = false;

	for (size_t i = 0; i < elf->nr_phdr; i++)
		adds |= elf->phdr[i].p_flags & ~elf->saved[i].p_flags;
	if (!adds || !realpath(path, real))
		return false;
	name = strrchr(real, '/');
	for (*name++ = '\0'; *name; *(dot ?: name) = '\0') {
		for (size_t i = 0; i < HP_ARRAY_SIZE(forms); i++)
			if (snprintf(found, PATH_MAX, "%s/%s%s.%s", real, forms[i][0], name,
				     forms[i][1]) < PATH_MAX &&
			    !access(found, F_OK))
				return true;
		dot = strrchr(name, '.');
	}
	return false;
}

bool hp_elf_is_linked(const struct hp_elf *elf)
{
	return elf->stat.st_nlink > 1;
}

int hp_elf_save(struct hp_elf *elf, const char *path)
{
	return save_with(hp_elf_is_linked(elf) ? save_copy : save_in_place, elf, path);
}

int hp_elf_replace(struct hp_elf *elf, const char *path)
{
	return save_with(save_copy, elf, path);
}

int hp_elf_relink(const char *edited, const char *path)
{
	struct names names;
	int fd = create_beside(path, &names), err;

	if (fd < 0)
		return fd;
	/* Only the free name is wanted. */
	close(fd);
	unlink(names.temporary);
	if (linkat(AT_FDCWD, edited, AT_FDCWD, names.temporary, AT_SYMLINK_FOLLOW))
		return -errno;
	err = rename(names.temporary, names.target) ? -errno : 0;
	/* rename() leaves both names when they are one inode already. */
	unlink(names.temporary);
	return err;
}
