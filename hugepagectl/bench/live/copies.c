#include "hugepagectl/bench/live/copies.h"

#include <sys/file.h>

#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/cache/job.h"
#include "libhp/remap/obtain.h"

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
	struct copy *copy = copies->items;
	struct hp_move own = *move;

	while (copy < copies->items + copies->count &&
	       (copy->key.low != key.low || copy->key.high != key.high ||
		(copy->fd < 0 && !copy->failure)))
		copy++;
	if (copy == copies->items + copies->count) {
		copy = cli_append(copies->items, copies->count);
		*copy = (struct copy){ .key = key, .is_ours = true };
		copy->fd = hp_obtain_image(&own, &own.outcome.shared, &copy->failure);
		fstat(copy->fd, &copy->st);
	}
	copy->is_used = true;
	hp_move_note(move, copy->failure);
	return copy->fd;
}

static bool is_behind(const struct copy *copy, const struct hp_mapping *mapping)
{
	return copy->st.st_ino == mapping->inode && copy->st.st_dev == mapping->device;
}

/* Takes @found, an O_PATH descriptor. Opens it if it is the file of @mapping. */
static int open_if_behind(int found, const struct hp_mapping *mapping)
{
	struct copy image;
	int fd = found >= 0 && !fstat(found, &image.st) && is_behind(&image, mapping) ?
			 open(hp_proc_fd_link(found).path, O_RDONLY | O_CLOEXEC) :
			 -1;

	hp_sys_close(found);
	return fd;
}

/* Only root can use map_files. An image of the job's cache has no path but the holder's. */
static int open_image(pid_t pid, const struct hp_mapping *mapping)
{
	char **envp = hp_environment_read(process_path(pid, "environ").text), path[128];
	pid_t holder = hp_job_read(envp).holder;
	int fd;

	snprintf(path, sizeof(path), "%s/%zx-%zx", process_path(pid, "map_files").text,
		 mapping->span.start, mapping->span.end);
	fd = open_if_behind(hp_sys_open(AT_FDCWD, path, O_PATH), mapping);
	if (fd < 0)
		fd = open_if_behind(process_find_path(pid, mapping->path), mapping);
	for (int i = 1; fd < 0 && holder && i <= HP_NR_PLACES; i++) {
		snprintf(path, sizeof(path), "%s/proc/%d/fd/%d", process_path(pid, "root").text,
			 holder, HP_INDEX_FD + i);
		fd = open_if_behind(hp_sys_open(AT_FDCWD, path, O_PATH), mapping);
	}
	return fd;
}

int copies_hold(struct copies *copies, const struct remote *remote,
		const struct hp_mapping *mapping)
{
	struct copy image = { 0 };

	for (const struct copy *each = copies->items; each < copies->items + copies->count; each++)
		if (is_behind(each, mapping))
			return each->fd;
	image.fd = open_image(remote->pid, mapping);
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
	for (struct copy *each = copies->items; each < copies->items + copies->count; each++) {
		if (each->is_ours && !each->is_used) {
			hp_sys_close(each->fd);
			each->fd = -1;
		}
		each->is_used = false;
	}
}
