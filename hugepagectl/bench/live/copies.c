#include "hugepagectl/bench/live/copies.h"

#include <inttypes.h>
#include <sys/file.h>
#include <sys/param.h>

#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/cache/job.h"
#include "libhp/remap/obtain.h"

static void fill(struct copy *copy, struct hp_move move)
{
	copy->fd = hp_obtain_image(&move, &move.outcome.shared, &copy->failure);
	fstat(copy->fd, &copy->st);
}

/* A process gets a descriptor that could write to its copy. So two users never share one. */
static struct hp_hash key_of(const struct remote *remote, const struct hp_move *move)
{
	const struct stat *file = &move->source.st;
	struct hp_hash key = { file->st_dev, file->st_ino };
	struct stat process = { 0 };

	fstat(remote->memory, &process);
	hp_hash_add(&key, process.st_uid);
	hp_hash_add(&key, file->st_ctim.tv_sec * 1000000000ULL + file->st_ctim.tv_nsec);
	return hp_source_key(&move->source, key, &move->movable);
}

int copies_get(struct copies *copies, const struct remote *remote, struct hp_move *move)
{
	struct hp_hash key = key_of(remote, move);
	struct copy *copy = NULL;

	for (struct copy *each = copies->items; each < copies->items + copies->count; each++)
		if (each->key.low == key.low && each->key.high == key.high &&
		    (each->fd >= 0 || each->failure))
			copy = each;
	if (!copy) {
		copy = cli_append(copies->items, copies->count);
		*copy = (struct copy){ .key = key, .is_ours = true };
		fill(copy, *move);
	}
	copy->is_used = true;
	hp_move_note(move, copy->failure);
	return copy->fd;
}

static bool is_behind(const struct copy *copy, const struct hp_mapping *mapping)
{
	return copy->st.st_ino == mapping->inode && copy->st.st_dev == mapping->device;
}

/* An image of the job's cache has no path but the holder's. */
static int find_at_holder(const struct remote *remote, const struct hp_mapping *mapping)
{
	char **envp = hp_environment_read(process_path(remote->pid, "environ").text), path[48];
	struct hp_job job = hp_job_read(envp);
	struct stat st;

	hp_environment_free(envp);
	for (int fd = HP_INDEX_FD + 1; job.holder && fd <= HP_INDEX_FD + HP_NR_PLACES; fd++) {
		snprintf(path, sizeof(path), "proc/%d/fd/%d", job.holder, fd);
		if (!fstatat(remote->root, path, &st, 0) && st.st_ino == mapping->inode)
			return hp_sys_open(remote->root, path, O_PATH);
	}
	return -1;
}

static int open_image(const struct remote *remote, const struct hp_mapping *mapping)
{
	char *link =
		cli_text("%s/%" PRIxPTR "-%" PRIxPTR, process_path(remote->pid, "map_files").text,
			 mapping->span.start, mapping->span.end);
	int found = hp_sys_open(AT_FDCWD, link, O_PATH), fd = -1;
	struct stat st;

	if (found < 0)
		found = remote_find_path(remote, mapping->path);
	if (found < 0)
		found = find_at_holder(remote, mapping);
	if (found >= 0 && !fstat(found, &st) && st.st_ino == mapping->inode &&
	    st.st_dev == mapping->device)
		fd = open(hp_proc_fd_link(found).path, O_RDONLY | O_CLOEXEC);
	hp_sys_close(found);
	free(link);
	return fd;
}

int copies_hold(struct copies *copies, const struct remote *remote,
		const struct hp_mapping *mapping)
{
	struct copy image = { 0 };

	for (const struct copy *each = copies->items; each < copies->items + copies->count; each++)
		if (is_behind(each, mapping))
			return each->fd;
	image.fd = open_image(remote, mapping);
	/* The lock keeps others from evicting the image. */
	if (image.fd < 0 || fstat(image.fd, &image.st) || flock(image.fd, LOCK_SH | LOCK_NB) ||
	    !swap_can_map(image.fd, mapping->prot)) {
		hp_sys_close(image.fd);
		return -1;
	}
	*cli_append(copies->items, copies->count) = image;
	return image.fd;
}

bool copies_are_behind(const struct copies *copies, const struct hp_mapping *mapping)
{
	for (const struct copy *each = copies->items; each < copies->items + copies->count; each++)
		if (each->is_ours && !each->failure && is_behind(each, mapping))
			return true;
	return false;
}

void copies_sweep(struct copies *copies)
{
	size_t bytes = 0;

	for (struct copy *each = copies->items; each < copies->items + copies->count; each++) {
		if (each->is_ours && !each->is_used) {
			hp_sys_close(each->fd);
			each->fd = -1;
		}
		bytes += each->is_ours && each->fd >= 0 ? each->st.st_size : 0;
		each->is_used = false;
	}
	copies->peak_bytes = MAX(copies->peak_bytes, bytes);
}

void copies_free(struct copies *copies)
{
	for (size_t i = 0; i < copies->count; i++)
		hp_sys_close(copies->items[i].fd);
	free(copies->items);
}
