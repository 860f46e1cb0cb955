#include "hugepagectl/pool/reservation.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/host/images.h"
#include "libhp/base/span.h"

/* What earlier steps did or found, for the later ones. */
struct progress {
	const struct hp_steps *steps;
	struct hp_record *record;
	bool is_directory_new;
	bool is_cache_busy; /* then it stays as it is, and in the record */
	long nr_in_images;  /* the pages of the images that are in use */
};

static int check_empty(const char *directory)
{
	DIR *entries = opendir(directory);
	const struct dirent *entry;
	int err = 0;

	if (!entries)
		return -errno;
	while (!err && (entry = readdir(entries)))
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			err = -ENOTEMPTY;
	closedir(entries);
	return err;
}

static int make_directory(struct progress *progress)
{
	const char *directory = progress->steps->directory;

	if (mkdir(directory, 0755))
		return errno == EEXIST ? check_empty(directory) : -errno;
	progress->is_directory_new = progress->record->made_directory = true;
	return 0;
}

static int mount_cache(struct progress *progress)
{
	const char *directory = progress->steps->directory;
	int err;

	if (!mount(HP_MOUNT_SOURCE, directory, "hugetlbfs", MS_NOSUID | MS_NODEV, HP_MOUNT_DATA)) {
		progress->record->made_mount = true;
		return 0;
	}
	err = -errno;
	if (progress->is_directory_new)
		rmdir(directory);
	return err;
}

static int record_cache(const struct hp_steps *steps, struct hp_record *record)
{
	int err;

	stpcpy(record->mount, steps->directory);
	err = hp_record_write(record);
	if (!err || !hp_steps_have(steps, HP_STEP_MOUNT))
		return err;
	/* `pool release` would never find a mount that is not in the record. */
	if (!umount2(steps->directory, UMOUNT_NOFOLLOW) && record->made_directory)
		rmdir(steps->directory);
	return err;
}

static struct hp_pool live_pool(long node)
{
	struct hp_pool pool;

	hp_pool_read(HP_LIVE, HP_HUGE_SIZE, node, &pool);
	return pool;
}

static int grow(struct hp_record *record, long nr_pool_pages)
{
	long nodes[HP_MAX_NODES], before[HP_MAX_NODES];
	size_t nr_nodes = hp_pool_nodes(HP_LIVE, nodes);
	int err, write_err;

	for (size_t i = 0; i < nr_nodes; i++)
		before[i] = live_pool(nodes[i]).nr_pages;
	/*
	 * Write the record first. If we are killed in between, hp_record_read() corrects a number
	 * that is too high, but pages that are not in the record would never be given back.
	 */
	record->nr_pages = nr_pool_pages - record->nr_others;
	err = hp_record_write(record);
	if (!err)
		err = hp_pool_resize(HP_ALL_NODES, nr_pool_pages);
	record->nr_pages = MAX(live_pool(HP_ALL_NODES).nr_pages - record->nr_others, 0);
	for (size_t i = 0; i < nr_nodes && nodes[i] < HP_MAX_NODES; i++)
		record->node_pages[nodes[i]] += MAX(live_pool(nodes[i]).nr_pages - before[i], 0);
	write_err = hp_record_write(record);
	return err ? err : write_err;
}

/* Left alone, the kernel would free pages from every node in turn, whoever had added them. */
static void shrink_own_nodes(struct hp_record *record, long nr_pages)
{
	for (long node = 0; node < HP_MAX_NODES && nr_pages; node++) {
		struct hp_pool pool;
		long share;

		if (!record->node_pages[node])
			continue;
		pool = live_pool(node);
		share = MIN(nr_pages, MIN(record->node_pages[node], pool.nr_free));
		if (hp_pool_resize(node, pool.nr_pages - share))
			continue;
		record->node_pages[node] -= share;
		nr_pages -= share;
	}
}

static int shrink(const struct progress *progress)
{
	struct hp_record *record = progress->record;
	long nr_wanted = record->nr_others + record->nr_pages - progress->steps->nr_pool_pages;
	/* While our own mount stays, every file in it counts, and not only the images. */
	long nr_in_cache =
		record->made_mount ? hp_mount_pages(record->mount) : progress->nr_in_images;
	struct hp_pool pool = live_pool(HP_ALL_NODES);
	/* Our pages that are still in the cache stay. Never free somebody else's instead. */
	long nr_pages = MIN(nr_wanted - nr_in_cache, pool.nr_free - pool.nr_reserved);
	int err;

	if (nr_pages <= 0)
		return 0;
	/* Kernels disagree on whether a node's size counts surplus pages. */
	if (!pool.nr_surplus)
		shrink_own_nodes(record, nr_pages);
	err = hp_pool_resize(HP_ALL_NODES, pool.nr_pages - nr_pages);
	record->nr_pages = MAX(live_pool(HP_ALL_NODES).nr_pages - record->nr_others, 0);
	return err;
}

static void prune(struct progress *progress)
{
	struct hp_images images;
	size_t size = 0;

	hp_images_prune(progress->steps->directory);
	/* The images that are left are those in use. */
	hp_images_list(progress->steps->directory, &images);
	for (size_t i = 0; i < images.count; i++)
		size += images.items[i].size;
	free(images.items);
	progress->nr_in_images = (long)(size / HP_HUGE_SIZE);
	progress->is_cache_busy = progress->nr_in_images > 0;
}

static int unmount_cache(struct progress *progress)
{
	prune(progress);
	/* If only containers use images, umount() succeeds, and nobody could prune them later. */
	if (progress->is_cache_busy || !umount2(progress->steps->directory, UMOUNT_NOFOLLOW))
		return 0;
	if (errno != EBUSY)
		return -errno;
	progress->is_cache_busy = true;
	return 0;
}

static void forget_cache(struct hp_record *record)
{
	record->made_mount = record->made_directory = false;
	*record->mount = '\0';
}

static int perform(struct progress *progress, enum hp_step_type step)
{
	switch (step) {
	case HP_STEP_MAKE_DIRECTORY:
		return make_directory(progress);
	case HP_STEP_MOUNT:
		return mount_cache(progress);
	case HP_STEP_RECORD_CACHE:
		return record_cache(progress->steps, progress->record);
	case HP_STEP_GROW:
		return grow(progress->record, progress->steps->nr_pool_pages);
	case HP_STEP_PRUNE:
		prune(progress);
		break;
	case HP_STEP_UNMOUNT:
		return unmount_cache(progress);
	case HP_STEP_REMOVE_DIRECTORY:
		if (!progress->is_cache_busy)
			rmdir(progress->steps->directory);
		break;
	case HP_STEP_FORGET_CACHE:
		if (!progress->is_cache_busy)
			forget_cache(progress->record);
		break;
	case HP_STEP_SHRINK:
		return shrink(progress);
	}
	return 0;
}

static int perform_all(const struct hp_steps *steps, struct hp_record *record,
		       enum hp_step_type *failed)
{
	struct progress progress = { .steps = steps, .record = record };

	for (size_t i = 0; i < steps->count; i++) {
		int err = perform(&progress, steps->list[i]);

		if (err) {
			*failed = steps->list[i];
			return err;
		}
	}
	return 0;
}

int hp_reservation_reserve(const struct hp_steps *steps, struct hp_record *record,
			   enum hp_step_type *failed)
{
	return perform_all(steps, record, failed);
}

int hp_reservation_release(const struct hp_steps *steps, struct hp_record *record)
{
	enum hp_step_type failed;
	int err, write_err;

	hp_record_remove_budget(record);
	err = perform_all(steps, record, &failed);
	/* Also after a failure, so that the record lists only what is left. */
	write_err = hp_record_write(record);
	return err ? err : write_err;
}
