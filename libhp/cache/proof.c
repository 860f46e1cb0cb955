#include "libhp/cache/proof.h"

#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "libhp/base/file.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define NS_A_SECOND 1000000000L
#define TICK_NS 20000000L /* two ticks of the slowest kernel clock, which file times come from */

enum filesystem {
	/*
	 * A store through a shared mapping changes the file's times only if it is the first since
	 * the page was written to disk. Where pages are never written, as on tmpfs, it may change
	 * nothing.
	 */
	UNTRACKED,
	TRACKED,
	IMMUTABLE,
	OVERLAY, /* one of the others lies underneath */
};

static enum filesystem filesystem_of(int fd)
{
	struct statfs fs = { 0 };

	hp_sys(fstatfs, fd, &fs);
	switch ((uint32_t)fs.f_type) {
	case 0xef53:	 /* ext2, ext3 and ext4 */
	case 0x58465342: /* XFS */
	case 0x9123683e: /* Btrfs */
	case 0xf2f52010: /* F2FS */
	case 0x6969:	 /* NFS */
	case 0xc36400:	 /* Ceph */
	case 0xbd00bd0:	 /* Lustre */
		return TRACKED;
	case 0x73717368: /* squashfs */
	case 0xe0f5e1e2: /* EROFS */
	case 0x9660:	 /* ISO 9660 */
		return IMMUTABLE;
	case 0x65735546: /* FUSE, as squashfuse uses it */
		return fs.f_flags & ST_RDONLY ? IMMUTABLE : UNTRACKED;
	case 0x794c7630:
		return OVERLAY;
	default:
		return UNTRACKED;
	}
}

/* Image builders leave whole seconds, and often the same ones in every build. */
static bool has_whole_seconds(const struct stat *st)
{
	return st->st_ctim.tv_nsec == 0;
}

/*
 * FS_IOC_FIEMAP. Unlike fdatasync(), overlayfs passes it on to the real file in any layer, and
 * tmpfs refuses it.
 */
static bool ask_for_blocks(int fd, bool writes_pages_first)
{
	struct {
		uint64_t start, length;
		uint32_t flags, nr_found, nr_wanted, reserved;
	} request = { .length = 1, .flags = writes_pages_first };

	return !hp_sys(ioctl, fd, 0xc020660b, &request);
}

/* A file with whole seconds and no blocks to show is on squashfs or its like: tmpfs keeps finer. */
bool hp_proof_is_possible(int fd, const struct stat *st)
{
	enum filesystem filesystem = filesystem_of(fd);

	if (filesystem == OVERLAY)
		return has_whole_seconds(st) || ask_for_blocks(fd, false);
	return filesystem != UNTRACKED;
}

/* Two changes in one tick of the file's clock leave one time. A tick of a second is too long. */
static bool outwait_tick(const struct stat *st)
{
	long tick = TICK_NS + (has_whole_seconds(st) ? NS_A_SECOND : 0), age;
	struct timespec now = { 0 };

	if (hp_sys(clock_gettime, CLOCK_REALTIME, &now))
		return false;
	if (st->st_ctim.tv_sec < now.tv_sec - 2 || st->st_ctim.tv_sec > now.tv_sec + 2)
		return true;
	age = (now.tv_sec - st->st_ctim.tv_sec) * NS_A_SECOND + now.tv_nsec - st->st_ctim.tv_nsec;
	if (age >= tick)
		return true;
	if (has_whole_seconds(st))
		return false;
	hp_sys_sleep_us((age > 0 ? tick - age : tick) / 1000);
	return true;
}

bool hp_proof_begin(int fd, const struct stat *st)
{
	enum filesystem filesystem = filesystem_of(fd);

	if (filesystem == IMMUTABLE)
		return true;
	if (!outwait_tick(st))
		return false;
	/* A write() sets the time first and copies then. This waits for it, and moves no offset. */
	hp_sys(lseek, fd, INT64_MAX, SEEK_DATA);
	if (filesystem == OVERLAY)
		return ask_for_blocks(fd, true) ||
		       (has_whole_seconds(st) && !ask_for_blocks(fd, false));
	return filesystem == TRACKED && !hp_sys(fdatasync, fd);
}

bool hp_proof_holds(int fd, const struct stat *st)
{
	struct stat now;

	return !hp_sys_fstat(fd, &now) && hp_file_id(&now) == hp_file_id(st) &&
	       now.st_ctim.tv_sec == st->st_ctim.tv_sec &&
	       now.st_ctim.tv_nsec == st->st_ctim.tv_nsec;
}

/*
 * sysfs makes a device's directory anew, with a new inode number, when the device appears; and the
 * one called "loop" whenever a file is attached. 0 for what is not on a block device.
 */
static uint64_t identify_device(dev_t device)
{
	unsigned int major = device >> 8 & 0xfff,
		     minor = (device & 0xff) | (device >> 12 & 0xfff00);
	struct stat st = { 0 };
	char path[64];
	struct hp_strbuf text = HP_STRBUF(path);

	if (!major)
		return 0;
	hp_strbuf_add(&text, "/sys/dev/block/");
	hp_strbuf_number(&text, major, 10, 1);
	hp_strbuf_char(&text, ':');
	hp_strbuf_number(&text, minor, 10, 1);
	hp_strbuf_add(&text, major == 7 ? "/loop" : "");
	hp_sys(newfstatat, AT_FDCWD, path, &st, 0);
	return st.st_ino;
}

/* From Linux 6.8, each mount has a number that never comes again. Otherwise 0. */
static uint64_t identify_mount(int fd)
{
	enum {
		UNIQUE_MOUNT_ID = 0x4000
	};
	struct {
		uint32_t mask;
		uint64_t before[17], mount_id, after[13];
	} answer = { 0 };

	hp_sys(statx, fd, "", AT_EMPTY_PATH, UNIQUE_MOUNT_ID, &answer);
	return answer.mask & UNIQUE_MOUNT_ID ? answer.mount_id : 0;
}

static void hash_time(struct hp_hash *hash, struct timespec time)
{
	hp_hash_add(hash, time.tv_sec);
	hp_hash_add(hash, time.tv_nsec);
}

/*
 * The change time cannot be set, so it exposes a replacement of equal name, size and mtime. Each
 * container sees a shared layer under a device number of its own, and overlayfs may put the layer's
 * index into the inode's high bits: where a build id vouches for the content, both are left out.
 */
bool hp_proof_identify(int fd, const struct stat *st, const struct hp_notes *notes,
		       struct hp_hash *name)
{
	uint64_t place;

	*name = (struct hp_hash){ 0 };
	hp_hash_bytes(name, notes->build_id.bytes, notes->build_id.len);
	hp_hash_add(name, notes->build_id.len ? (uint32_t)st->st_ino : hp_inode_id(st));
	hp_hash_add(name, st->st_size);
	hash_time(name, st->st_mtim);
	hash_time(name, st->st_ctim);
	if (!has_whole_seconds(st))
		return true;
	/* The next filesystem image on this device may have another file with all these numbers. */
	place = identify_device(st->st_dev);
	if (!place && !notes->build_id.len)
		place = identify_mount(fd);
	hp_hash_add(name, place);
	return place || notes->build_id.len;
}

struct hp_hash hp_proof_key_for_all(struct hp_hash key, const struct stat *st)
{
	uint64_t group = st->st_mode & S_IWGRP ? (uint64_t)st->st_gid + 1 : 0;

	return (struct hp_hash){ .low = key.low ^ key.high, .high = group << 32 | st->st_uid };
}
