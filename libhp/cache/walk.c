#include "libhp/cache/walk.h"

#include <string.h>
#include <sys/file.h>

#include "libhp/base/listing.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

void hp_cache_write_label(int dir, const char *image, const char *path)
{
	char label[NAME_MAX + 1];
	struct hp_strbuf text = HP_STRBUF(label);
	size_t len = strlen(path);

	hp_strbuf_add(&text, image);
	hp_strbuf_char(&text, HP_LABEL_MARK);
	if (text.len + len > NAME_MAX) {
		hp_strbuf_add(&text, "...");
		path += text.len + len - NAME_MAX;
	}
	for (; *path; path++)
		hp_strbuf_char(&text, *path == '/' ? HP_LABEL_SLASH : *path);
	hp_sys_close(hp_sys_open(dir, label, O_RDONLY | O_CREAT | O_EXCL));
}

char *hp_cache_split_label(char *label)
{
	char *path = strchrnul(label, HP_LABEL_MARK);

	if (!*path)
		return NULL;
	*path++ = '\0';
	for (char *slash = path; *(slash = strchrnul(slash, HP_LABEL_SLASH));)
		*slash = '/';
	return path;
}

static bool find_label_from(int dir, int64_t position, const char *image, char label[NAME_MAX + 1])
{
	struct hp_listing listing;
	const char *name;

	hp_listing_open(&listing, dir, ".", position);
	while ((name = hp_listing_next(&listing)))
		if (hp_string_starts(name, image) && name[strlen(image)] == HP_LABEL_MARK)
			break;
	if (name)
		hp_strbuf_add(&(struct hp_strbuf){ label, NAME_MAX + 1, 0 }, name);
	hp_sys_close(listing.fd);
	return name;
}

bool hp_cache_find_label(int dir, const char *image, int64_t near, char label[NAME_MAX + 1])
{
	return (near > 0 && find_label_from(dir, near, image, label)) ||
	       find_label_from(dir, 0, image, label);
}

/* Other users cannot set the mtime of root's images. Their use shows in the atime, once a day. */
static struct timespec last_use(const struct stat *st)
{
	return st->st_mode & S_IROTH && st->st_atim.tv_sec > st->st_mtim.tv_sec ? st->st_atim :
										  st->st_mtim;
}

static bool open_entry(int dir, const char *name, struct hp_cache_entry *entry)
{
	int fd = hp_sys_open(dir, name, O_RDONLY | O_NOFOLLOW);
	struct stat st;

	if (fd < 0 || hp_sys_fstat(fd, &st) || !S_ISREG(st.st_mode) || !st.st_size) {
		hp_sys_close(fd);
		return false;
	}
	*entry = (struct hp_cache_entry){ name, fd, st.st_size, last_use(&st),
					  hp_sys(flock, fd, LOCK_EX | LOCK_NB) != 0 };
	return true;
}

int64_t hp_cache_walk(int dir, int64_t position,
		      bool (*visit)(const struct hp_cache_entry *entry, void *context),
		      void *context)
{
	struct hp_cache_entry entry;
	struct hp_listing listing;
	bool goes_on = true;
	const char *name;

	hp_listing_open(&listing, dir, ".", position);
	while (goes_on && (name = hp_listing_next(&listing))) {
		if (name[0] != 'v' || *strchrnul(name, HP_LABEL_MARK) ||
		    !open_entry(dir, name, &entry))
			continue;
		goes_on = visit(&entry, context);
		/* Closing would not end the lock, if another thread has forked meanwhile. */
		if (!entry.in_use)
			hp_sys(flock, entry.fd, LOCK_UN);
		hp_sys_close(entry.fd);
	}
	hp_sys_close(listing.fd);
	return goes_on ? 0 : listing.position;
}

bool hp_cache_evict(int dir, const char *name, int64_t near)
{
	struct hp_cache_entry entry;
	char label[NAME_MAX + 1];
	bool evicted;

	if (!open_entry(dir, name, &entry))
		return false;
	evicted = !entry.in_use && !hp_sys(unlinkat, dir, name);
	hp_sys_close(entry.fd);
	if (evicted && hp_cache_find_label(dir, name, near, label))
		hp_sys(unlinkat, dir, label);
	return evicted;
}
