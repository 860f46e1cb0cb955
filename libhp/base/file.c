#include "libhp/base/file.h"

#include <sys/resource.h>

#include "libhp/base/hash.h"
#include "libhp/base/listing.h"
#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

uint64_t hp_inode_id(const struct stat *st)
{
	return hp_hash_mix(hp_hash_mix(st->st_dev) ^ st->st_ino) | 1;
}

uint64_t hp_file_id(const struct stat *st)
{
	struct hp_hash hash = { hp_inode_id(st), st->st_size };

	hp_hash_add(&hash, st->st_mtim.tv_sec);
	hp_hash_add(&hash, st->st_mtim.tv_nsec);
	return hash.low | 1;
}

/* A descriptor that can read the inode; -EBADF if all can only write it; -ENOENT without any. */
static int find_descriptor(uint64_t inode_id)
{
	struct hp_listing listing;
	int found = -ENOENT;
	const char *name;
	struct stat st;

	hp_listing_open(&listing, AT_FDCWD, HP_SELF "/fd");
	while (found < 0 && (name = hp_listing_next(&listing))) {
		uint64_t fd;
		long flags;

		if (!hp_take_number(&name, 10, &fd) || hp_sys_fstat((int)fd, &st) ||
		    hp_inode_id(&st) != inode_id)
			continue;
		flags = hp_sys(fcntl, fd, F_GETFL);
		if (flags >= 0 && !(flags & O_PATH))
			found = flags & (O_WRONLY | O_DIRECT) ? -EBADF : (int)fd;
	}
	hp_sys_close(listing.fd);
	return found;
}

struct hp_file hp_file_open(const char *path)
{
	struct stat st = { 0 };
	int fd = hp_sys(newfstatat, AT_FDCWD, path, &st, 0);

	if (fd < 0)
		return (struct hp_file){ fd, false };
	fd = find_descriptor(hp_inode_id(&st));
	if (fd != -ENOENT)
		return (struct hp_file){ fd, true };
	return (struct hp_file){ hp_sys_open(AT_FDCWD, path, O_RDONLY), false };
}

void hp_file_close(struct hp_file file)
{
	if (!file.is_borrowed)
		hp_sys_close(file.fd);
}

long hp_file_read(int fd, void *buffer, size_t len, uint64_t offset)
{
	size_t done = 0;

	while (done < len) {
		long got = hp_sys(pread64, fd, (char *)buffer + done, len - done, offset + done);

		if (got < 0)
			return got;
		if (got == 0)
			break;
		done += got;
	}
	return (long)done;
}

bool hp_file_may_grow_to(size_t len)
{
	struct rlimit limit = { 0 };

	return !hp_sys(prlimit64, 0, RLIMIT_FSIZE, 0, &limit) && limit.rlim_cur >= len;
}
