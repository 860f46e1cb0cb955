#include "hugepagectl/host/reservation.h"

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

bool hp_reservation_is_mounted(const struct hp_host *host, const char *directory)
{
	for (size_t i = 0; i < host->mounts.count; i++) {
		const struct hp_mount *each = &host->mounts.list[i];

		if (each->type == HP_MOUNT_HUGETLBFS && !strcmp(each->path, directory))
			return each->page_size == HP_HUGE_SIZE;
	}
	return false;
}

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

static int make_mount(struct hp_record *record)
{
	bool is_new = !mkdir(record->mount, 0755);
	int err = is_new ? 0 : errno == EEXIST ? check_empty(record->mount) : -errno;

	if (!err &&
	    mount(HP_MOUNT_SOURCE, record->mount, "hugetlbfs", MS_NOSUID | MS_NODEV, HP_MOUNT_DATA))
		err = -errno;
	if (err && is_new)
		rmdir(record->mount);
	record->made_directory |= is_new;
	record->made_mount = true;
	return err;
}

/* Leaves a mount that is in use, and its place in @record. */
static int drop_mount(struct hp_record *record, bool is_mounted)
{
	if (record->made_mount && is_mounted && umount2(record->mount, UMOUNT_NOFOLLOW))
		return errno == EBUSY ? 0 : -errno;
	if (record->made_directory)
		rmdir(record->mount);
	record->made_mount = record->made_directory = false;
	*record->mount = '\0';
	return 0;
}

int hp_reservation_mount(const struct hp_host *host, struct hp_record *record,
			 const char *directory)
{
	bool is_mounted = hp_reservation_is_mounted(host, directory);
	int err;

	snprintf(record->mount, sizeof(record->mount), "%s", directory);
	err = is_mounted ? 0 : make_mount(record);
	if (err)
		return err;
	err = hp_record_write(record);
	if (err && !is_mounted)
		drop_mount(record, true);
	return err;
}

static struct hp_pool live_pool(long node)
{
	struct hp_pool pool;

	hp_pool_read(HP_LIVE, HP_HUGE_SIZE, node, &pool);
	return pool;
}

int hp_reservation_grow(struct hp_record *record, long nr_pages)
{
	long nodes[HP_MAX_NODES], before[HP_MAX_NODES];
	size_t nr_nodes = hp_pool_nodes(HP_LIVE, nodes);
	int err, write_err;

	if (nr_pages <= record->nr_pages)
		return 0;
	for (size_t i = 0; i < nr_nodes; i++)
		before[i] = live_pool(nodes[i]).nr_pages;
	/* The intention goes on record first: were we killed, the next reader would trim it. */
	record->nr_pages = nr_pages;
	err = hp_record_write(record);
	if (!err)
		err = hp_pool_resize(HP_ALL_NODES, record->nr_others + nr_pages);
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

static int shrink(struct hp_record *record, long nr_in_cache)
{
	struct hp_pool pool = live_pool(HP_ALL_NODES);
	/* Free pages beyond ours are somebody else's, and cannot stand in for those in the cache.
	 */
	long nr_pages = MIN(record->nr_pages - nr_in_cache, pool.nr_free - pool.nr_reserved);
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

/* Returns the pages of the images that are left, which are those in use. */
static long prune(const char *directory)
{
	struct hp_images images;
	size_t size = 0;

	hp_images_prune(directory);
	hp_images_list(directory, &images);
	for (size_t i = 0; i < images.count; i++)
		size += images.items[i].size;
	free(images.items);
	return (long)(size / HP_HUGE_SIZE);
}

int hp_reservation_release(const struct hp_host *host, struct hp_record *record)
{
	bool is_mounted = hp_reservation_is_mounted(host, record->mount);
	long nr_in_use = is_mounted ? prune(record->mount) : 0;
	int err, write_err;

	/* Unmounting would succeed when only containers use images, and put them beyond pruning. */
	err = nr_in_use ? 0 : drop_mount(record, is_mounted);
	if (record->made_mount)
		nr_in_use = hp_mount_pages(record->mount);
	if (!err)
		err = shrink(record, nr_in_use);
	write_err = hp_record_write(record);
	return err ? err : write_err;
}
