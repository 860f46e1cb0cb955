#include "libhp/cache/proof.h"

#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "libhp/base/file.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define NS_PER_SECOND 1000000000L
#define LUSTRE_MAGIC 0xbd00bd0
#define HAS_BIRTH_TIME 0x800
#define UNIQUE_MOUNT_ID 0x4000 /* from Linux 6.8; it never comes again */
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

/* What old headers lack. */
struct extended_stat {
	uint32_t mask;
	uint64_t before[17], mount_id, after[13];
};

static struct extended_stat ask_for(int fd, uint32_t mask)
{
	struct extended_stat answer = { 0 };

	hp_sys(statx, fd, "", AT_EMPTY_PATH, mask, &answer);
	return answer.mask & mask ? answer : (struct extended_stat){ 0 };
}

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
	case LUSTRE_MAGIC:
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

/*
 * Whether the filesystem keeps only whole seconds. A clock can also tick on the full second. But a
 * filesystem that records the time of birth has nanoseconds, except for Lustre.
 */
static bool has_whole_seconds(int fd, const struct stat *st)
{
	struct statfs fs = { 0 };

	return !st->st_ctim.tv_nsec && (!ask_for(fd, HAS_BIRTH_TIME).mask ||
					hp_sys(fstatfs, fd, &fs) || fs.f_type == LUSTRE_MAGIC);
}

/*
 * Calls FS_IOC_FIEMAP, which can also write the file's dirty pages to disk first. overlayfs passes
 * it on to the real file in any layer, which it does not do for fdatasync(). tmpfs does not support
 * it, so success also shows that the file is not on tmpfs.
 */
static bool try_fiemap(int fd, bool writes_pages_first)
{
	struct {
		uint64_t start, length;
		uint32_t flags, nr_found, nr_wanted, reserved;
	} request = { .length = 1, .flags = writes_pages_first };

	return !hp_sys(ioctl, fd, 0xc020660b, &request);
}

/*
 * overlayfs hides which filesystem holds the file, so we infer it. If FIEMAP works, it is a
 * filesystem on a disk. If not, it may be tmpfs, which is unsafe, or a read-only image such as
 * squashfs, which is safe. tmpfs keeps nanoseconds, so a ctime in whole seconds means an image.
 */
bool hp_proof_is_possible(int fd, const struct stat *st)
{
	enum filesystem filesystem = filesystem_of(fd);

	if (filesystem == OVERLAY)
		return has_whole_seconds(fd, st) || try_fiemap(fd, false);
	return filesystem != UNTRACKED;
}

/*
 * Two changes within one tick of the file's clock get the same ctime. So wait until the tick of the
 * last change is over. False if that could take a second, which is too long to wait.
 */
static bool wait_for_next_tick(int fd, const struct stat *st)
{
	long tick = TICK_NS + (has_whole_seconds(fd, st) ? NS_PER_SECOND : 0), age;
	struct timespec now = { 0 };

	if (hp_sys(clock_gettime, CLOCK_REALTIME, &now))
		return false;
	if (st->st_ctim.tv_sec < now.tv_sec - 2 || st->st_ctim.tv_sec > now.tv_sec + 2)
		return true;
	age = (now.tv_sec - st->st_ctim.tv_sec) * NS_PER_SECOND + now.tv_nsec - st->st_ctim.tv_nsec;
	if (age >= tick)
		return true;
	if (tick > TICK_NS)
		return false;
	hp_sys_sleep_us((age > 0 ? tick - age : tick) / 1000);
	return true;
}

bool hp_proof_begin(int fd, const struct stat *st)
{
	enum filesystem filesystem = filesystem_of(fd);

	if (filesystem == IMMUTABLE)
		return true;
	if (!wait_for_next_tick(fd, st))
		return false;
	/*
	 * A write() sets the ctime first and copies its data afterwards, holding the inode's lock.
	 * SEEK_DATA takes that lock too, so it waits for such a write. It fails at this offset, so
	 * the file position does not change.
	 */
	hp_sys(lseek, fd, INT64_MAX, SEEK_DATA);
	if (filesystem == OVERLAY)
		return try_fiemap(fd, true) ||
		       (has_whole_seconds(fd, st) && !try_fiemap(fd, false));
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
 * A number that changes when the device gets other content; 0 without a block device. sysfs gives a
 * device's directory a new inode number each time the device appears. It does the same for the
 * subdirectory "loop" each time a file is attached.
 */
static uint64_t identify_device(dev_t device)
{
	unsigned int major = device >> 8 & 0xfff,
		     minor = (device & 0xff) | (device >> 12 & 0xfff00);
	struct stat st = { 0 };
	char path[64];

	if (!major)
		return 0;
	hp_strbuf_printf(&HP_STRBUF(path), "/sys/dev/block/%u:%u%s", major, minor,
			 major == 7 ? "/loop" : "");
	hp_sys(newfstatat, AT_FDCWD, path, &st, 0);
	return st.st_ino;
}

static void hash_time(struct hp_hash *hash, struct timespec time)
{
	hp_hash_add(hash, time.tv_sec);
	hp_hash_add(hash, time.tv_nsec);
}

/*
 * No program can set the ctime, so it reveals a replacement with the same name, size and mtime.
 * Each container sees a shared layer under a device number of its own, and overlayfs may put the
 * layer's index into the inode's high bits. So if a build id identifies the content, both are left
 * out, and containers can share the image.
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
	if (st->st_ctim.tv_nsec)
		return true;
	/*
	 * Tools that build filesystem images store whole seconds, often the same in every build. So
	 * the next image on this device may have another file with all these numbers.
	 */
	place = identify_device(st->st_dev);
	if (!place && !notes->build_id.len)
		place = ask_for(fd, UNIQUE_MOUNT_ID).mount_id;
	hp_hash_add(name, place);
	return place || notes->build_id.len;
}

struct hp_hash hp_proof_key_for_all(struct hp_hash key, const struct stat *st)
{
	uint64_t group = st->st_mode & S_IWGRP ? (uint64_t)st->st_gid + 1 : 0;

	return (struct hp_hash){ .low = key.low ^ key.high, .high = group << 32 | st->st_uid };
}
