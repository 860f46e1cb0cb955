/* What a cache directory holds: listing, labels and eviction. */
#include <string.h>
#include <sys/file.h>
#include <sys/statfs.h>

#include "libhp/core/cache.h"
#include "libhp/core/hugetlb.h"
#include "libhp/core/sys.h"
#include "libhp/core/text.h"

/* As getdents64() writes it. */
struct record {
	uint64_t inode, next;
	uint16_t len;
	uint8_t type;
	char name[];
};

struct listing {
	int fd;
	long at, len;
	_Alignas(8) char records[1024];
};

/* A descriptor of its own, so that listings can nest. */
static void listing_open(struct listing *listing, int dir)
{
	*listing = (struct listing){ .fd = hp_sys_open(dir, ".", O_RDONLY | O_DIRECTORY) };
}

static const char *listing_next(struct listing *listing)
{
	const struct record *record;

	if (listing->at >= listing->len) {
		listing->at = 0;
		listing->len =
			hp_sys(getdents64, listing->fd, listing->records, sizeof(listing->records));
		if (listing->len <= 0)
			return NULL;
	}
	record = (const struct record *)(listing->records + listing->at);
	listing->at += record->len;
	return record->name;
}

void hp_cache_write_label(int dir, const char *image, const char *path)
{
	char label[NAME_MAX + 1];
	struct hp_text text = HP_TEXT(label);
	size_t len = strlen(path);

	hp_text_add(&text, image);
	hp_text_char(&text, HP_LABEL_MARK);
	if (text.len + len > NAME_MAX) {
		hp_text_add(&text, "...");
		path += text.len + len - NAME_MAX;
	}
	for (; *path; path++)
		hp_text_char(&text, *path == '/' ? HP_LABEL_SLASH : *path);
	hp_sys_close(hp_sys_open(dir, label, O_RDONLY | O_CREAT | O_EXCL));
}

bool hp_cache_find_label(int dir, const char *image, char label[NAME_MAX + 1])
{
	struct listing listing;
	const char *name;

	listing_open(&listing, dir);
	while ((name = listing_next(&listing)))
		if (hp_text_starts(name, image) && name[strlen(image)] == HP_LABEL_MARK)
			break;
	if (name)
		hp_text_add(&(struct hp_text){ label, NAME_MAX + 1, 0 }, name);
	hp_sys_close(listing.fd);
	return name;
}

static bool open_entry(int dir, const char *name, struct hp_cache_entry *entry)
{
	int fd = hp_sys_open(dir, name, O_RDONLY | O_NOFOLLOW);
	struct stat st;

	if (fd < 0 || hp_sys_fstat(fd, &st) || !S_ISREG(st.st_mode) || !st.st_size) {
		hp_sys_close(fd);
		return false;
	}
	*entry = (struct hp_cache_entry){ name, fd, st.st_size, st.st_mtim,
					  hp_sys(flock, fd, LOCK_EX | LOCK_NB) != 0 };
	return true;
}

void hp_cache_walk(int dir, void (*visit)(const struct hp_cache_entry *entry, void *context),
		   void *context)
{
	struct hp_cache_entry entry;
	struct listing listing;
	const char *name;

	listing_open(&listing, dir);
	while ((name = listing_next(&listing))) {
		if (name[0] != 'v' || !open_entry(dir, name, &entry))
			continue;
		visit(&entry, context);
		hp_sys_close(entry.fd);
	}
	hp_sys_close(listing.fd);
}

bool hp_cache_evict(int dir, const char *name)
{
	struct hp_cache_entry entry;
	char label[NAME_MAX + 1];
	bool evicted;

	if (!open_entry(dir, name, &entry))
		return false;
	evicted = !entry.in_use && !hp_sys(unlinkat, dir, name);
	hp_sys_close(entry.fd);
	if (evicted && hp_cache_find_label(dir, name, label))
		hp_sys(unlinkat, dir, label);
	return evicted;
}

struct census {
	long total, unused; /* bytes */
	struct hp_cache_entry oldest;
	char oldest_name[NAME_MAX + 1];
};

static bool is_before(struct timespec a, struct timespec b)
{
	return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

static void count(const struct hp_cache_entry *entry, void *context)
{
	struct census *census = context;

	census->total += (long)entry->size;
	if (entry->in_use)
		return;
	if (!census->unused || is_before(entry->last_used, census->oldest.last_used)) {
		census->oldest = *entry;
		hp_text_add(&HP_TEXT(census->oldest_name), entry->name);
	}
	census->unused += (long)entry->size;
}

static long larger(long a, long b)
{
	return a > b ? a : b;
}

/* By how many bytes @len more would overfill the cap or the mount's size= option. */
static long cache_excess(int dir, long total, size_t len, size_t cap)
{
	long excess = total + len > cap ? (long)(total + len - cap) : 0;
	struct statfs fs = { 0 };

	if (!hp_sys(fstatfs, dir, &fs) && (long)fs.f_blocks > 0)
		excess = larger(excess, (long)(len - fs.f_bfree * HP_HUGE_SIZE));
	return excess;
}

enum hp_reason hp_cache_make_room(int dir, size_t len, bool is_for_cache, size_t cap)
{
	struct census census = { 0 };
	long excess, nr_free;

	hp_cache_walk(dir, count, &census);
	excess = is_for_cache ? cache_excess(dir, census.total, len, cap) : 0;
	if (excess > census.unused)
		return HP_CACHE_FULL;
	nr_free = census.unused ? hp_hugetlb_nr_free() : -1;
	if (nr_free >= 0 && (size_t)nr_free < len / HP_HUGE_SIZE)
		excess = larger(excess, (long)(len - nr_free * HP_HUGE_SIZE));

	while (excess > 0 && excess <= census.unused && hp_cache_evict(dir, census.oldest_name)) {
		excess -= (long)census.oldest.size;
		census = (struct census){ 0 };
		hp_cache_walk(dir, count, &census);
	}
	if (is_for_cache && excess > 0 && cache_excess(dir, census.total, len, cap) > 0)
		return HP_CACHE_FULL;
	return HP_OK;
}
