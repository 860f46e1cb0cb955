#include "libhp/cache/store.h"

#include <string.h>
#include <sys/file.h>

#include "libhp/base/file.h"
#include "libhp/base/listing.h"
#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/label.h"

typedef char index_entry[HP_IMAGE_NAME_SIZE];

static bool has_places(struct hp_store store)
{
	return store.holder >= 0;
}

void hp_store_close(struct hp_store store)
{
	hp_sys_close(store.dir);
	hp_sys_close(store.holder);
}

/* The name of @place, or the empty one. Without the place's lock it may be out of date at once. */
static bool read_name(struct hp_store store, int place, index_entry name)
{
	long len =
		hp_sys(pread64, store.dir, name, sizeof(index_entry), place * sizeof(index_entry));

	name[len == sizeof(index_entry) ? len - 1 : 0] = '\0';
	return len >= 0;
}

static bool write_name(struct hp_store store, int place, const char *name)
{
	index_entry entry = "";

	hp_strbuf_add(&HP_STRBUF(entry), name);
	return hp_file_may_grow_to(HP_NR_PLACES * sizeof(entry)) &&
	       hp_sys(pwrite64, store.dir, entry, sizeof(entry), place * sizeof(entry)) ==
		       sizeof(entry);
}

/* All names, and their number. They last until the next call, and may be out of date at once. */
static int read_index(struct hp_store store, const index_entry **names)
{
	static index_entry index[HP_NR_PLACES] HP_BULK;
	long len = hp_sys(pread64, store.dir, index, sizeof(index), 0);
	int count = len < 0 ? 0 : (int)(len / sizeof(*index));

	for (int i = 0; i < count; i++)
		index[i][sizeof(*index) - 1] = '\0';
	*names = (const index_entry *)index;
	return count;
}

/* The first place from @from on that has @name, or HP_NR_PLACES. */
static int find_place(struct hp_store store, const char *name, int from)
{
	const index_entry *names;
	int count = read_index(store, &names);

	while (from < HP_NR_PLACES && strcmp(from < count ? names[from] : "", name) != 0)
		from++;
	return from;
}

/* The name is read again under the lock, since the place may have been given to another image. */
static int lock_file(struct hp_store store, struct hp_stored *file, int lock)
{
	int err = file->fd < 0 ? file->fd : hp_sys(flock, file->fd, lock | LOCK_NB);
	index_entry name = "";

	if (err && err != -EWOULDBLOCK)
		return err;
	if (hp_sys_fstat(file->fd, &file->st) || !S_ISREG(file->st.st_mode))
		return -EACCES;
	if (!has_places(store))
		return file->st.st_nlink ? err : -ENOENT;
	return read_name(store, file->place, name) && !strcmp(name, file->name) ? err : -ENOENT;
}

static int open_place(struct hp_store store, int place, int flags)
{
	char number[8];

	hp_strbuf_printf(&HP_STRBUF(number), "%d", HP_INDEX_FD + 1 + place);
	return place < HP_NR_PLACES ? hp_sys_open(store.holder, number, flags) : -ENOENT;
}

/* In a store with places, @file says which one. */
static int open_file(struct hp_store store, struct hp_stored *file, int lock)
{
	int err;

	file->fd = has_places(store) ?
			   open_place(store, file->place, lock == LOCK_EX ? O_RDWR : O_RDONLY) :
			   hp_sys_open(store.dir, file->name, O_RDONLY | O_NOFOLLOW);
	err = lock_file(store, file, lock);
	if (err && err != -EWOULDBLOCK)
		hp_store_release(file, lock);
	return err;
}

int hp_store_open(struct hp_store store, struct hp_stored *file, int lock)
{
	file->place = has_places(store) ? find_place(store, file->name, 0) : 0;
	return open_file(store, file, lock);
}

/* Closing alone would not end the lock, if another thread has forked meanwhile. */
void hp_store_release(struct hp_stored *file, int lock)
{
	if (file->fd >= 0 && lock == LOCK_EX)
		hp_sys(flock, file->fd, LOCK_UN);
	hp_sys_close(file->fd);
	file->fd = -1;
}

bool hp_store_unlink(struct hp_store store, const struct hp_stored *file)
{
	return has_places(store) ? write_name(store, file->place, "") :
				   !hp_sys(unlinkat, store.dir, file->name, 0);
}

/* @file is locked exclusively. A place loses its name first, so that nobody finds it empty. */
static bool remove_file(struct hp_store store, const struct hp_stored *file)
{
	return hp_store_unlink(store, file) &&
	       (!has_places(store) || !hp_sys(ftruncate, file->fd, 0));
}

bool hp_store_evict(struct hp_store store, const char *name)
{
	struct hp_stored image = { .fd = -1 };
	bool is_evicted;

	if (!hp_cache_is_image_name(name))
		return false;
	hp_strbuf_add(&HP_STRBUF(image.name), name);
	is_evicted = !hp_store_open(store, &image, LOCK_EX) && remove_file(store, &image);
	hp_store_release(&image, LOCK_EX);
	if (is_evicted && !has_places(store))
		hp_label_remove(store.dir, name);
	return is_evicted;
}

static int take_free_place(struct hp_store store, struct hp_stored *draft, const char *name)
{
	int err = -ENOSPC;

	*draft = (struct hp_stored){ .place = -1 };
	while ((draft->place = find_place(store, "", draft->place + 1)) < HP_NR_PLACES) {
		err = open_file(store, draft, LOCK_EX);
		if (!err && !hp_sys(ftruncate, draft->fd, 0) &&
		    write_name(store, draft->place, name)) {
			hp_strbuf_add(&HP_STRBUF(draft->name), name);
			return 0;
		}
		hp_store_release(draft, LOCK_EX);
	}
	return err == -EMFILE || err == -ENFILE ? err : -ENOSPC;
}

/* A draft in a directory needs no name, except on hugetlbfs before Linux 5.5. */
int hp_store_begin_draft(struct hp_store store, const char *name, struct hp_stored *draft)
{
	index_entry part;

	hp_strbuf_printf(&HP_STRBUF(part), "%s" HP_DRAFT_ENDING, name);
	if (has_places(store)) {
		hp_store_evict(store, part);
		return take_free_place(store, draft, part);
	}
	*draft = (struct hp_stored){ .fd = hp_sys_open(store.dir, ".", O_TMPFILE | O_RDWR) };
	if (draft->fd == -EOPNOTSUPP || draft->fd == -EISDIR) {
		hp_strbuf_add(&HP_STRBUF(draft->name), part);
		hp_store_unlink(store, draft);
		draft->fd = hp_sys_open(store.dir, part, O_RDWR | O_CREAT | O_EXCL);
	}
	if (draft->fd < 0)
		return draft->fd;
	hp_sys(flock, draft->fd, LOCK_EX | LOCK_NB);
	return 0;
}

void hp_store_end_draft(struct hp_store store, struct hp_stored *draft, bool is_whole,
			const char *name, const char *path)
{
	struct hp_fd_link link = hp_proc_fd_link(draft->fd);

	if (has_places(store)) {
		if (!is_whole || !write_name(store, draft->place, name))
			remove_file(store, draft);
	} else {
		if (is_whole &&
		    !hp_sys(linkat, AT_FDCWD, link.path, store.dir, name, AT_SYMLINK_FOLLOW) &&
		    path)
			hp_label_write(store.dir, name, path);
		if (*draft->name)
			hp_store_unlink(store, draft);
	}
	hp_store_release(draft, LOCK_EX);
}

struct walk {
	struct hp_store store;
	const char *prefix;
	hp_visit_image_fn *visit;
	void *context;
};

/* Whether to go on. */
static bool visit_name(const struct walk *walk, const char *name, int place)
{
	struct hp_stored image = { .place = place };
	bool goes_on;
	int err;

	if (!hp_string_starts(name, walk->prefix) || !hp_cache_is_image_name(name))
		return true;
	hp_strbuf_add(&HP_STRBUF(image.name), name);
	err = open_file(walk->store, &image, LOCK_EX);
	goes_on = image.fd < 0 || walk->visit(&image, err, walk->context);
	hp_store_release(&image, LOCK_EX);
	return goes_on;
}

void hp_store_walk(struct hp_store store, const char *prefix, hp_visit_image_fn *visit,
		   void *context)
{
	struct walk walk = { store, prefix, visit, context };
	struct hp_listing listing;
	const index_entry *names;
	const char *name;

	if (has_places(store)) {
		for (int i = 0, count = read_index(store, &names); i < count; i++)
			if (!visit_name(&walk, names[i], i))
				return;
		return;
	}
	hp_listing_open(&listing, store.dir, ".");
	while ((name = hp_listing_next(&listing)) && visit_name(&walk, name, 0))
		continue;
	hp_sys_close(listing.fd);
}

/* Other users cannot set the mtime of root's images. Their use shows in the atime, once a day. */
int64_t hp_stored_last_use(const struct hp_stored *image)
{
	const struct stat *st = &image->st;
	struct timespec time = st->st_mode & S_IROTH && st->st_atim.tv_sec > st->st_mtim.tv_sec ?
				       st->st_atim :
				       st->st_mtim;

	return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}
