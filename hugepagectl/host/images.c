#include "hugepagectl/host/images.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hugepagectl/host/mounts.h"
#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"
#include "libhp/base/listing.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/memo.h"
#include "libhp/cache/walk.h"
#include "libhp/cache/waste.h"

#define NODE_OF_ADDRESS 3 /* MPOL_F_NODE | MPOL_F_ADDR */

struct listing {
	void (*visit)(struct listing *listing); /* for each user's directory */
	struct hp_images *images;
	const char *mount, *name;
	int dir;
	struct map seen; /* the directories, since a mount can be visible in several places */
};

static int node_of(int fd, const struct stat *st)
{
	void *page;
	int node = -1;

	/* Asking about a page that is not there would allocate it. */
	if (!st->st_blocks)
		return -1;
	/* Mapping sets the atime, which counts as a use of an image for all users. */
	if (fcntl(fd, F_SETFL, O_NOATIME))
		return -1;
	page = mmap(NULL, HP_HUGE_SIZE, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
	if (page == MAP_FAILED)
		return -1;
	if (syscall(SYS_get_mempolicy, &node, NULL, 0, page, NODE_OF_ADDRESS))
		node = errno == ENOSYS ? 0 : -1;
	munmap(page, HP_HUGE_SIZE);
	return node;
}

static void read_label(int dir, const char *name, struct hp_image *image)
{
	char label[NAME_MAX + 1];

	if (hp_cache_find_label(dir, name, 0, label))
		snprintf(image->library, sizeof(image->library), "%s", hp_cache_split_label(label));
}

static bool add_image(const struct hp_cache_entry *entry, void *context)
{
	struct listing *listing = context;
	struct hp_images *images = listing->images;
	struct hp_image *image = cli_append(images->items, images->count);
	struct stat st = { 0 };

	fstat(entry->fd, &st);
	*image = (struct hp_image){ .device = st.st_dev,
				    .inode = st.st_ino,
				    .size = entry->size,
				    .owner = st.st_uid,
				    .last_used = entry->last_used.tv_sec,
				    .node = node_of(entry->fd, &st),
				    .in_use = entry->in_use,
				    .is_for_all = !strcmp(listing->name, HP_CACHE_FOR_ALL) &&
						  !st.st_uid };
	snprintf(image->path, sizeof(image->path), "%s/%s/%s", listing->mount, listing->name,
		 entry->name);
	read_label(listing->dir, entry->name, image);
	return true;
}

static bool is_new(struct listing *listing, int dir)
{
	struct stat st;

	return !fstat(dir, &st) &&
	       !(*map_at(&listing->seen, "%ju %ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino))++;
}

static void add_images(struct listing *listing)
{
	if (hp_cache_backend(listing->dir) != HP_SMALL && is_new(listing, listing->dir))
		hp_cache_walk(listing->dir, 0, add_image, listing);
}

static void remove_memos(struct listing *listing)
{
	struct hp_listing names;
	const char *name;

	hp_listing_open(&names, listing->dir, ".", 0);
	while ((name = hp_listing_next(&names)))
		if (hp_string_starts(name, HP_MEMO_PREFIX) || strcmp(name, HP_HISTORY_FILE) == 0)
			unlinkat(listing->dir, name, 0);
	if (names.fd >= 0)
		close(names.fd);
}

static int list_mount(const char *mount, struct listing *listing)
{
	DIR *entries = opendir(mount);
	const struct dirent *entry;

	if (!entries)
		return -errno;
	listing->mount = mount;
	while ((entry = readdir(entries))) {
		if (!hp_string_starts(entry->d_name, HP_CACHE_PREFIX))
			continue;
		listing->name = entry->d_name;
		listing->dir = openat(dirfd(entries), entry->d_name,
				      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (listing->dir < 0)
			continue;
		listing->visit(listing);
		close(listing->dir);
	}
	closedir(entries);
	return 0;
}

static int list_all_mounts(struct listing *listing)
{
	struct hp_mounts mounts;
	int err = hp_mounts_read(HP_LIVE, &mounts);

	for (size_t i = 0; i < mounts.count; i++)
		if (mounts.list[i].type == HP_MOUNT_HUGETLBFS)
			list_mount(mounts.list[i].path, listing);
	hp_mounts_free(&mounts);
	return err;
}

static int list(const char *mount, struct listing *listing)
{
	if (!mount)
		mount = getenv("HUGEPAGE_CACHE");
	return mount && *mount ? list_mount(mount, listing) : list_all_mounts(listing);
}

int hp_images_list(const char *mount, struct hp_images *images)
{
	struct listing listing = { .visit = add_images, .images = images };
	int err;

	*images = (struct hp_images){ 0 };
	err = list(mount, &listing);
	map_free(&listing.seen);
	return err;
}

void hp_images_forget(const char *mount)
{
	struct listing listing = { .visit = remove_memos };

	list(mount, &listing);
	list_mount(HP_HISTORY_MOUNT, &listing);
}

/* A label has only the end of a long path. */
bool hp_image_is_of(const struct hp_image *image, const char *path)
{
	const char *label = image->library;
	size_t len = strlen(path);

	if (!hp_string_starts(label, "..."))
		return !strcmp(label, path);
	label += strlen("...");
	return len >= strlen(label) && !strcmp(path + len - strlen(label), label);
}

/* Its owner may have put a symlink in the directory's place since it was listed. */
static int open_directory(const struct hp_image *image)
{
	char directory[PATH_MAX];
	int dir;

	snprintf(directory, sizeof(directory), "%.*s",
		 (int)(strrchr(image->path, '/') - image->path), image->path);
	dir = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (dir < 0 || hp_cache_backend(dir) != HP_SMALL)
		return dir;
	close(dir);
	return -1;
}

bool hp_image_remove(const struct hp_image *image)
{
	int dir = open_directory(image);
	bool removed = dir >= 0 && hp_cache_evict(dir, hp_string_base_name(image->path), 0);

	hp_sys_close(dir);
	return removed;
}

void hp_image_touch(const struct hp_image *image)
{
	int dir = open_directory(image);

	if (dir >= 0)
		utimensat(dir, hp_string_base_name(image->path), NULL, AT_SYMLINK_NOFOLLOW);
	hp_sys_close(dir);
}

ssize_t hp_images_prune(const char *mount)
{
	struct hp_images images;
	int err = hp_images_list(mount, &images);
	ssize_t freed = 0;

	for (size_t i = 0; i < images.count; i++)
		if (hp_image_remove(&images.items[i]))
			freed += (ssize_t)images.items[i].size;
	free(images.items);
	return err ? err : freed;
}
