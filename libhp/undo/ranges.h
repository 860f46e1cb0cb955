/*
 * The table of ranges. A range is a span where the runtime has replaced the file's mapping, either
 * with pool pages or with an anonymous copy. thp and shm have none, so most processes have no
 * table.
 *
 * The program still believes that the file is mapped there, and may call mprotect() or madvise() on
 * any 4 KiB of it. The kernel would refuse that on a pool page, and would fill a discarded page of
 * an anonymous copy with zeros. So each hook first asks this table, and has the file put back
 * (restore.h).
 *
 * An entry can be stale: libc unloads some libraries by itself. Acting on a stale entry would
 * overwrite memory that is somebody else's by now. So always ask hp_range_is_live() first.
 */
#ifndef HP_UNDO_RANGES_H
#define HP_UNDO_RANGES_H

#include "libhp/base/span.h"

#define HP_MAX_RANGES 1024
#define HP_MAX_RANGE_SIZE (8 * HP_HUGE_SIZE) /* a longer run of pages takes several entries */

struct hp_range {
	struct hp_span span;  /* its end is 0 in a free entry */
	uintptr_t segment;    /* the address of its segment */
	uintptr_t file_base;  /* the address that file offset 0 would have */
	uintptr_t file_end;   /* BSS lies after it */
	uint64_t file_id;     /* hp_file_id() */
	const char *path;     /* may be NULL */
	uintptr_t image_base; /* the address that offset 0 of the image would have */
	uint64_t image_id;    /* hp_inode_id() of a shared image, or 0 */
	/*
	 * The address of the object's ELF header, and a hash of it. While the header is still
	 * there, the object is still loaded. Both are 0 for code that the program has mapped by
	 * itself.
	 */
	uintptr_t header;
	uint64_t header_hash;
	uintptr_t fork_copy; /* see fork.c */
	int prot;	     /* as the loader set it */
	bool on_pool;	     /* else it is an anonymous copy */
	bool goes_by_page;   /* back to its file, and not with its whole segment */
	bool is_changed;     /* the program may have set another protection, or flags */
};

/*
 * These never wait, make no system call, and are safe in a signal handler.
 *
 * Allocators call the hooks very often, nearly always for memory of their own. A bit filter rules
 * out such a call by reading one word. It has a bit for each huge page that was ever in a range or
 * in the claim, indexed by the page's number modulo HP_FILTER_BITS.
 */
#define HP_FILTER_BITS 4096
extern __attribute__((visibility("hidden"))) _Atomic uint64_t hp_ranges_filter[HP_FILTER_BITS / 64];
bool hp_ranges_search(struct hp_span span);
bool hp_ranges_is_claimed(struct hp_span span);

/* Whether @span overlaps a range, or the claim. */
static inline bool hp_ranges_touch(struct hp_span span)
{
	uintptr_t page = span.start >> HP_HUGE_SHIFT, last = (span.end - 1) >> HP_HUGE_SHIFT;
	uint64_t bits = hp_ranges_filter[page % HP_FILTER_BITS / 64] >> page % 64;

	if (page / 64 == last / 64 && !(bits & (((uint64_t)2 << (last - page) % 64) - 1)))
		return false;
	return hp_ranges_search(span);
}

/* The entry after @range, or the first for NULL, that overlaps @span. NULL at the end. */
struct hp_range *hp_ranges_next(struct hp_range *range, struct hp_span span);
#define hp_ranges_foreach(range, span) \
	for (struct hp_range * (range) = NULL; ((range) = hp_ranges_next(range, span));)

void hp_range_give_up(const struct hp_range *range, struct hp_span span);
void hp_range_forget(struct hp_range *range);
/* Those for whose header @is_loaded says no. */
void hp_ranges_forget_unloaded(bool (*is_loaded)(uintptr_t header));

/* The rest needs the lock. */

/*
 * The claim is the one span that is being remapped just now. A hook on it has to wait, or its call
 * could be undone when the huge pages replace the old mapping. An empty @span ends the claim.
 */
void hp_ranges_claim(struct hp_span span);

/* Whether there is room for @nr_runs more, of @len bytes in all. */
bool hp_ranges_have_room(size_t nr_runs, size_t len);
/* Fills in its header_hash. False when there is no room, and then a part may be in the table. */
bool hp_ranges_add(struct hp_range range);

/* Forgets, whole, every range that still has a page in @span. */
void hp_ranges_forget(struct hp_span span);

/* Whether the entry still describes what is at its address. Forgets it if not. */
bool hp_range_is_live(struct hp_range *range);
/* Whether a pool page is mapped at @addr. */
bool hp_is_on_pool(uintptr_t addr);

/* The first run of pages in @span that @range still has; empty when there is none. */
struct hp_span hp_range_first_kept(const struct hp_range *range, struct hp_span span);

#endif
