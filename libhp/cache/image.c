#include "libhp/cache/image.h"

#include <sys/file.h>

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/pool.h"
#include "libhp/cache/proof.h"
#include "libhp/cache/room.h"
#include "libhp/cache/walk.h"

#define POLL_US 1000
#define MIN_POLLS 50   /* time for a new holder of the lock to show its first progress */
#define MAX_POLLS 5000 /* for a filler that is alive but slow */
#define STALLED_MS 1000

struct image {
	int dir;
	const struct hp_content *content;
	const struct hp_slots *slots;
	struct hp_hash key;
	bool is_for_all;
	char name[HP_IMAGE_NAME_SIZE];
};

/* A process that evicts or lists images holds the exclusive lock only briefly. */
static long lock_shared(int fd)
{
	long err = hp_sys(flock, fd, LOCK_SH | LOCK_NB);

	for (int i = 0; err == -EWOULDBLOCK && i < MIN_POLLS; i++) {
		hp_sys_sleep_us(POLL_US);
		err = hp_sys(flock, fd, LOCK_SH | LOCK_NB);
	}
	return err;
}

/* A group that can write the directory is trusted already: see hp_cache_is_trusted(). */
static bool others_can_write(const struct image *image, const struct stat *st)
{
	struct stat dir;

	if (st->st_mode & S_IWOTH)
		return true;
	return st->st_mode & S_IWGRP && (hp_sys_fstat(image->dir, &dir) ||
					 !(dir.st_mode & S_IWGRP) || dir.st_gid != st->st_gid);
}

static long check_image(const struct image *image, int fd)
{
	struct stat st;
	long err = lock_shared(fd);

	if (!err)
		err = hp_sys_fstat(fd, &st);
	if (err)
		return err;
	if (!S_ISREG(st.st_mode) || others_can_write(image, &st) ||
	    st.st_uid != (image->is_for_all ? 0 : (uid_t)hp_sys(geteuid, 0)))
		return -EACCES;
	if (!st.st_nlink)
		return -ENOENT;
	/* Someone truncated it, or punched a hole; a fault there could be SIGBUS. */
	if ((size_t)st.st_size != image->content->len ||
	    (size_t)st.st_blocks * 512 < image->content->len)
		return hp_sys(unlinkat, image->dir, image->name) ? -EACCES : -ENOENT;
	return 0;
}

/* A descriptor, -ENOENT when the image has to be filled, or another negative errno. */
static int open_image(const struct image *image)
{
	int fd = hp_sys_open(image->dir, image->name, O_RDONLY | O_NOFOLLOW);
	long err = fd < 0 ? fd : check_image(image, fd);

	if (err) {
		hp_sys_close(fd);
		return err;
	}
	hp_sys(utimensat, fd);
	return fd;
}

static bool is_stalled(int dir)
{
	struct timespec now = { 0 };
	struct stat st;

	if (hp_sys_fstat(dir, &st) || hp_sys(clock_gettime, CLOCK_REALTIME, &now))
		return true;
	return (now.tv_sec - st.st_ctim.tv_sec) * 1000 +
		       (now.tv_nsec - st.st_ctim.tv_nsec) / 1000000 >
	       STALLED_MS;
}

static bool is_locked_by_other(int dir)
{
	return hp_sys(flock, dir, LOCK_EX | LOCK_NB) == -EWOULDBLOCK;
}

/* Sleeps for a moment, unless the wait is over. */
static bool keeps_waiting(int dir, int nr_polls)
{
	if (nr_polls >= MAX_POLLS || (nr_polls >= MIN_POLLS && is_stalled(dir)))
		return false;
	hp_sys_sleep_us(POLL_US);
	return true;
}

/*
 * A filler is a process that fills an image. Fillers take turns by locking the directory, and show
 * progress in its ctime. Returns the image if it appears meanwhile, else -ENOENT. The lock only
 * saves work: when its holder is stopped, the others go ahead without it.
 */
static int wait_for_filler(const struct image *image, bool *is_taken)
{
	for (int i = 0;; i++) {
		int fd;

		*is_taken = is_locked_by_other(image->dir);
		fd = open_image(image);
		if (fd != -ENOENT || !*is_taken || !keeps_waiting(image->dir, i))
			return fd;
	}
}

/*
 * A filler that shows no progress may be in hp_proof_begin(), waiting for a new file to be written
 * to disk. So we make the same call, which ends at about the same time, and then wait once more.
 */
static int await_turn(const struct image *image)
{
	bool is_taken;
	int fd = wait_for_filler(image, &is_taken);

	if (fd != -ENOENT || !is_taken || !hp_proof_begin(image->content->fd, image->content->st))
		return fd;
	return wait_for_filler(image, &is_taken);
}

/*
 * hugetlbfs has O_TMPFILE from Linux 5.5. Before that the file needs a name, under which nobody
 * maps it, and which is evicted like an unused image if its filler is killed.
 */
static int create_draft(const struct image *image, struct hp_strbuf *name)
{
	int fd = hp_sys_open(image->dir, ".", O_TMPFILE | O_RDWR);

	if (fd != -EOPNOTSUPP && fd != -EISDIR)
		return fd;
	hp_strbuf_add(name, image->name);
	hp_strbuf_add(name, ".part");
	hp_sys(unlinkat, image->dir, name->data);
	return hp_sys_open(image->dir, name->data, O_RDWR | O_CREAT | O_EXCL);
}

static void publish(const struct image *image, int draft)
{
	const char *path = image->content->path;
	struct hp_fd_link link = hp_proc_fd_link(draft);
	struct hp_total total = hp_total_read(image->dir);

	if (hp_sys(linkat, AT_FDCWD, link.path, image->dir, image->name, AT_SYMLINK_FOLLOW))
		return;
	if (path)
		hp_cache_write_label(image->dir, image->name, path);
	hp_total_write(total, (long)(image->content->len / HP_HUGE_SIZE));
}

static enum hp_reason fill_draft(const struct image *image, int draft)
{
	enum hp_reason reason;

	hp_sys(flock, draft, LOCK_SH | LOCK_NB);
	hp_sys(fchmod, draft, image->is_for_all ? 0444 : 0400);
	reason = hp_fill(draft, image->content, image->dir);
	if (reason)
		return reason;
	if (!hp_proof_holds(image->content->fd, image->content->st))
		return HP_UNPROVEN_FILE;
	publish(image, draft);
	return HP_OK;
}

/* Returns the image, opened by its name: that is the path that /proc/self/maps then shows. */
static int fill_image(const struct image *image, enum hp_reason *reason)
{
	char draft_name[HP_IMAGE_NAME_SIZE];
	struct hp_strbuf name = HP_STRBUF(draft_name);
	struct hp_total total = hp_total_read(image->dir);
	int draft = create_draft(image, &name), fd;

	hp_total_write(total, 0);
	if (draft < 0) {
		*reason = hp_reason_of(draft, HP_NO_CACHE);
		return draft;
	}
	*reason = fill_draft(image, draft);
	fd = *reason ? -ENOENT : open_image(image);
	if (name.len) {
		total = hp_total_read(image->dir);
		hp_sys(unlinkat, image->dir, draft_name);
		hp_total_write(total, 0);
	}
	hp_sys_close(draft);
	return fd;
}

static enum hp_reason make_room(const struct image *image, const struct hp_settings *settings)
{
	hp_cache_drop_orphans(image->dir, image->content->len);
	if (image->slots && !hp_slots_take(image->dir, *image->slots, image->key))
		return HP_RANDOM_PHASE;
	return hp_cache_make_room(image->dir, image->content->len, settings);
}

static int get_image(const struct image *image, const struct hp_settings *settings,
		     enum hp_reason *reason)
{
	int fd = open_image(image);

	*reason = HP_OK;
	if (fd != -ENOENT)
		return fd;
	if (!hp_proof_is_possible(image->content->fd, image->content->st)) {
		*reason = HP_UNPROVEN_FILE;
		return fd;
	}
	fd = await_turn(image);
	if (fd == -ENOENT) {
		hp_fill_show_progress(image->dir);
		*reason = make_room(image, settings);
		if (!*reason)
			fd = fill_image(image, reason);
	}
	hp_sys(flock, image->dir, LOCK_UN);
	return fd;
}

/* The kernel takes pages from the node that the thread runs on, while that node has some. */
static int get_local_image(struct image image, const struct hp_settings *settings)
{
	unsigned int node = 0;
	struct hp_slots slots;
	enum hp_reason reason;

	if (hp_sys(getcpu, 0, &node))
		return -1;
	if (image.slots) {
		slots = *image.slots;
		slots.segment += 1 + node;
		image.slots = &slots;
	}
	hp_hash_add(&image.key, node);
	hp_cache_name_image(image.key, image.content->type, image.name);
	if (image.content->type.backend == HP_POOL &&
	    hp_pool_nr_free_on_node(node) < (long)(image.content->len / HP_HUGE_SIZE))
		return open_image(&image);
	return get_image(&image, settings, &reason);
}

int hp_image_get(int dir, struct hp_hash key, const struct hp_slots *slots,
		 const struct hp_content *content, const struct hp_settings *settings,
		 enum hp_reason *reason)
{
	struct image image = { .dir = dir,
			       .content = content,
			       .slots = slots,
			       .key = key,
			       .is_for_all = settings->fills_for_all };
	int fd = -1;

	*reason = HP_OK;
	if (settings->image_per_node)
		fd = get_local_image(image, settings);
	if (fd < 0) {
		hp_cache_name_image(key, content->type, image.name);
		fd = get_image(&image, settings, reason);
	}
	if (fd < 0 && !*reason)
		*reason = fd == -EACCES || fd == -ELOOP ? HP_CACHE_UNSAFE :
							  hp_reason_of(fd, HP_NO_CACHE);
	return fd < 0 ? -1 : fd;
}

int hp_image_open_for_all(int dir, struct hp_hash key, const struct hp_content *content)
{
	struct image image = { .dir = dir, .content = content, .is_for_all = true };
	int fd;

	hp_cache_name_image(key, content->type, image.name);
	fd = open_image(&image);
	return fd < 0 ? -1 : fd;
}
