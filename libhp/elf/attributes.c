#include "libhp/elf/attributes.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define CAPABILITIES "security.capability"
#define ACL "system.posix_acl_access"

static int failure(void)
{
	return errno == EPERM || errno == EACCES || errno == EINVAL ? -ENOTSUP : -errno;
}

static bool is_absent(int error)
{
	return error == ENODATA || error == ENOTSUP;
}

static bool has_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, data) &&
	       data[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

/* We cannot just try: chmod() silently drops the set-group-id bit if we are not in the group. */
static bool can_keep_set_id(const struct stat *file)
{
	if (!(file->st_mode & (S_ISUID | S_ISGID)) || has_capability(CAP_FSETID))
		return true;
	if (file->st_uid != geteuid())
		return false;
	return !(file->st_mode & S_ISGID) || file->st_gid == getegid() ||
	       group_member(file->st_gid);
}

static int set_mode(int fd, mode_t mode)
{
	struct stat file;

	if (fstat(fd, &file))
		return -errno;
	if (file.st_mode != mode && (fchmod(fd, mode & ALLPERMS) || fstat(fd, &file)))
		return failure();
	return file.st_mode == mode ? 0 : -ENOTSUP;
}

static int set_capabilities(int fd, const struct hp_privileges *privileges)
{
	if (!privileges->capabilities_len)
		return 0;
	if (fsetxattr(fd, CAPABILITIES, privileges->capabilities, privileges->capabilities_len, 0))
		return failure();
	return 0;
}

int hp_privileges_save(int fd, struct hp_privileges *privileges)
{
	struct stat file;
	ssize_t len;

	if (fstat(fd, &file))
		return -errno;
	if (!can_keep_set_id(&file))
		return -ENOTSUP;
	len = fgetxattr(fd, CAPABILITIES, privileges->capabilities,
			sizeof(privileges->capabilities));
	if (len < 0 && !is_absent(errno))
		return failure();
	privileges->mode = file.st_mode;
	privileges->capabilities_len = len < 0 ? 0 : len;
	/* Setting them to what they are shows that they can be set again. */
	return set_capabilities(fd, privileges);
}

int hp_privileges_restore(int fd, const struct hp_privileges *privileges)
{
	int err = set_capabilities(fd, privileges);

	return err ? err : set_mode(fd, privileges->mode);
}

struct scratch {
	char names[XATTR_LIST_MAX];
	char wanted[XATTR_SIZE_MAX];
	char present[XATTR_SIZE_MAX];
};

/* A new file may have a security label or an ACL from its directory, right or wrong. */
static int copy_xattr(int from, int to, const char *name, struct scratch *scratch)
{
	ssize_t present = fgetxattr(to, name, scratch->present, sizeof(scratch->present));
	ssize_t wanted = fgetxattr(from, name, scratch->wanted, sizeof(scratch->wanted));

	if (wanted < 0 && !is_absent(errno))
		return failure();
	if (wanted < 0)
		return present >= 0 && fremovexattr(to, name) ? failure() : 0;
	if (wanted == present && !memcmp(scratch->wanted, scratch->present, wanted))
		return 0;
	return fsetxattr(to, name, scratch->wanted, wanted, 0) ? failure() : 0;
}

static int copy_xattrs(int from, int to, struct scratch *scratch)
{
	ssize_t len = flistxattr(from, scratch->names, sizeof(scratch->names));

	if (len < 0)
		return is_absent(errno) ? 0 : -errno;
	for (const char *name = scratch->names; name < scratch->names + len;
	     name += strlen(name) + 1) {
		int err = strcmp(name, ACL) != 0 ? copy_xattr(from, to, name, scratch) : 0;

		if (err)
			return err;
	}
	/* Last, since it may take away the write permission that the others need. */
	return copy_xattr(from, to, ACL, scratch);
}

int hp_attributes_copy(int from, int to)
{
	struct scratch *scratch;
	struct stat file;
	int err;

	if (fstat(from, &file))
		return -errno;
	/* First, since it clears capabilities and set-id bits. */
	if (fchown(to, file.st_uid, file.st_gid))
		return failure();
	scratch = malloc(sizeof(*scratch));
	if (!scratch)
		return -ENOMEM;
	err = copy_xattrs(from, to, scratch);
	free(scratch);
	return err ? err : set_mode(to, file.st_mode);
}
