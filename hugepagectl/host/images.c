#include "hugepagectl/host/images.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hugepagectl/host/mounts.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/label.h"
#include "libhp/cache/store.h"

#define NODE_OF_ADDRESS 3 /* MPOL_F_NODE | MPOL_F_ADDR */

struct listing {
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

	if (hp_label_find(dir, name, label))
		snprintf(image->library, sizeof(image->library), "%s", hp_label_split(label));
}

static bool add_image(const struct hp_stored *entry, bool is_in_use, void *context)
{
	struct listing *listing = context;
	struct hp_images *images = listing->images;
	struct hp_image *image = cli_append(images->items, images->count);
	struct stat st = entry->st;

	*image = (struct hp_image){ .device = st.st_dev,
				    .inode = st.st_ino,
				    .size = st.st_size,
				    .owner = st.st_uid,
				    .last_used = hp_stored_last_use(entry) / 1000000000,
				    .node = node_of(entry->fd, &st),
				    .in_use = is_in_use,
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

static int list_mount(const char *mount, struct listing *listing)
{
	DIR *entries = opendir(mount);
	const struct dirent *entry;

	if (!entries)
		return -errno;
	listing->mount = mount;
	while ((entry = readdir(entries))) {
		if (!hp_cache_is_directory_name(entry->d_name))
			continue;
		listing->name = entry->d_name;
		listing->dir = openat(dirfd(entries), entry->d_name,
				      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (listing->dir < 0)
			continue;
		if (hp_cache_backend(listing->dir) != HP_SMALL && is_new(listing, listing->dir))
			hp_store_walk(hp_store_of(listing->dir), "", add_image, listing);
		close(listing->dir);
	}
	closedir(entries);
	return 0;
}

int hp_images_list(const char *mount, struct hp_images *images)
{
	struct listing listing = { .images = images };
	struct hp_mounts all = { 0 };
	int err = 0;

	*images = (struct hp_images){ 0 };
	if (!mount)
		mount = getenv("HUGEPAGE_CACHE");
	if (mount && *mount)
		err = list_mount(mount, &listing);
	else
		all = hp_mounts_read("/proc/self/mountinfo");
	for (size_t i = 0; i < all.count; i++)
		list_mount(all.list[i].path, &listing);
	map_free(&listing.seen);
	return err;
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
	bool removed =
		dir >= 0 && hp_store_evict(hp_store_of(dir), hp_string_base_name(image->path));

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
