#include "libhp/cache/image.h"

#include <string.h>
#include <sys/file.h>

#include "libhp/base/sys.h"
#include "libhp/cache/proof.h"
#include "libhp/cache/room.h"
#include "libhp/memory/pool.h"

#define POLL_US 1000
#define MIN_POLLS 50   /* time for a new holder of the lock to show its first progress */
#define MAX_POLLS 5000 /* for a filler that is alive but slow */
#define STALLED_MS 1000
#define FAMILY_DIGITS 8

static void name_image(const struct hp_image *image, char name[HP_IMAGE_NAME_SIZE])
{
	struct hp_hash key = image->key;

	if (image->family)
		key.high = (uint64_t)image->family << 32 | (uint32_t)key.high;
	hp_cache_name_image(key, image->content->type, name);
}

/* A group that can write the directory is trusted already: see hp_cache_is_trusted(). */
static bool others_can_write(const struct hp_image *image, const struct stat *st)
{
	struct stat dir;

	if (st->st_mode & S_IWOTH)
		return true;
	return st->st_mode & S_IWGRP && (hp_sys_fstat(image->store.dir, &dir) ||
					 !(dir.st_mode & S_IWGRP) || dir.st_gid != st->st_gid);
}

static int check_image(const struct hp_image *image, const struct hp_stored *file)
{
	const struct stat *st = &file->st;

	if (others_can_write(image, st) ||
	    st->st_uid != (image->is_for_all ? 0 : (uid_t)hp_sys(geteuid, 0)))
		return -EACCES;
	/* Someone truncated it, or punched a hole; a fault there could be SIGBUS. */
	if ((size_t)st->st_size != image->content->len ||
	    (size_t)st->st_blocks * 512 < image->content->len)
		return hp_store_unlink(image->store, file) ? -ENOENT : -EACCES;
	return 0;
}

/* A descriptor, -ENOENT when the image has to be filled, or another negative errno. */
int hp_image_find(const struct hp_image *image)
{
	struct hp_stored file;
	int err;

	name_image(image, file.name);
	/* A process that evicts or lists images holds the exclusive lock only briefly. */
	for (int i = 0;
	     (err = hp_store_open(image->store, &file, LOCK_SH)) == -EWOULDBLOCK && i < MIN_POLLS;
	     i++) {
		hp_store_release(&file, LOCK_SH);
		hp_sys_sleep_us(POLL_US);
	}
	if (err || (err = check_image(image, &file))) {
		hp_store_release(&file, LOCK_SH);
		return err;
	}
	hp_sys(utimensat, file.fd);
	return file.fd;
}

static bool is_stalled(int dir)
{
	struct stat st;

	return hp_sys_fstat(dir, &st) || hp_sys_now_us(CLOCK_REALTIME) / 1000 -
							 st.st_ctim.tv_sec * 1000 -
							 st.st_ctim.tv_nsec / 1000000 >
						 STALLED_MS;
}

/*
 * A filler is a process that fills an image. Fillers take turns by locking the directory, and show
 * progress in its ctime. Returns the image if it appears meanwhile, else -ENOENT. The lock only
 * saves work: when its holder is stopped, the others go ahead without it.
 */
static int wait_for_filler(const struct hp_image *image, bool *is_taken)
{
	int dir = image->store.dir;

	for (int i = 0;; i++) {
		int fd;

		*is_taken = hp_sys(flock, dir, LOCK_EX | LOCK_NB) == -EWOULDBLOCK;
		fd = hp_image_find(image);
		if (fd != -ENOENT || !*is_taken || i >= MAX_POLLS ||
		    (i >= MIN_POLLS && is_stalled(dir)))
			return fd;
		hp_sys_sleep_us(POLL_US);
	}
}

/*
 * A filler that shows no progress may be in hp_proof_begin(), waiting for a new file to be written
 * to disk. So we make the same call, which ends at about the same time, and then wait once more.
 */
static int await_turn(const struct hp_image *image)
{
	bool is_taken;
	int fd = wait_for_filler(image, &is_taken);

	if (fd != -ENOENT || !is_taken || !hp_proof_begin(image->content->fd, image->content->st))
		return fd;
	return wait_for_filler(image, &is_taken);
}

/* The owner of a place must be able to empty it. */
static mode_t mode_of(const struct hp_image *image)
{
	return image->is_for_all ? 0444 : image->store.holder >= 0 ? 0600 : 0400;
}

static enum hp_reason fill_image(const struct hp_image *image)
{
	const struct hp_content *content = image->content;
	char name[HP_IMAGE_NAME_SIZE];
	struct hp_stored draft;
	enum hp_reason reason;
	int err;

	name_image(image, name);
	err = hp_store_begin_draft(image->store, name, &draft);
	if (err)
		return err == -ENOSPC ? HP_CACHE_FULL : hp_reason_of(err, HP_NO_CACHE);
	hp_sys(fchmod, draft.fd, mode_of(image));
	reason = hp_fill(draft.fd, content, image->store.dir);
	if (!reason && !hp_proof_holds(content->fd, content->st))
		reason = HP_UNPROVEN_FILE;
	hp_store_end_draft(image->store, &draft, !reason, name, content->path);
	return reason;
}

static bool has_room_in_family(const struct hp_image *image)
{
	char prefix[HP_IMAGE_NAME_SIZE];

	name_image(image, prefix);
	strchrnul(prefix, '-')[1 + FAMILY_DIGITS] = '\0';
	return hp_room_make_among(image->store, prefix, image->max_family);
}

static enum hp_reason make_image(const struct hp_image *image)
{
	size_t len = image->content->len;
	enum hp_reason reason;

	hp_fill_show_progress(image->store.dir);
	if (image->max_family && !has_room_in_family(image))
		return HP_RANDOM_PHASE;
	reason = hp_fill_admit(image->content);
	if (reason)
		return reason;
	hp_room_drop_orphans(image->store, len);
	reason = hp_room_make(image->store, image->content);
	return reason ? reason : fill_image(image);
}

/* A new image is opened by its name too: that is the path that /proc/self/maps then shows. */
static int get_image(const struct hp_image *image, enum hp_reason *reason)
{
	int fd = hp_image_find(image);

	*reason = HP_OK;
	if (fd != -ENOENT)
		return fd;
	if (!hp_proof_is_possible(image->content->fd, image->content->st)) {
		*reason = HP_UNPROVEN_FILE;
		return fd;
	}
	fd = await_turn(image);
	if (fd == -ENOENT && !(*reason = make_image(image)))
		fd = hp_image_find(image);
	hp_sys(flock, image->store.dir, LOCK_UN);
	return fd;
}

/* The kernel takes pages from the node that the thread runs on, while that node has some. */
static int get_local_image(struct hp_image image)
{
	unsigned int node = 0;
	enum hp_reason reason;

	if (hp_sys(getcpu, 0, &node))
		return -1;
	if (image.family)
		image.family += 2 * (node + 1);
	hp_hash_add(&image.key, node);
	if (image.content->type.backend == HP_POOL &&
	    hp_pool_nr_free_on_node(node) < (long)(image.content->len / HP_HUGE_SIZE))
		return hp_image_find(&image);
	return get_image(&image, &reason);
}

int hp_image_get(struct hp_image image, enum hp_reason *reason)
{
	int fd = image.content->settings->image_per_node ? get_local_image(image) : -1;

	*reason = HP_OK;
	if (fd < 0)
		fd = get_image(&image, reason);
	if (fd < 0 && !*reason)
		*reason = fd == -EACCES || fd == -ELOOP ? HP_CACHE_UNSAFE :
							  hp_reason_of(fd, HP_NO_CACHE);
	return fd < 0 ? -1 : fd;
}
