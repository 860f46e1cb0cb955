/*
 * The table of ranges. A range is a span (libhp/base/span.h) where the runtime has replaced the
 * file's mapping, either with pool pages or with an anonymous copy.
 *
 * The program still believes that the file is mapped there, and may call mprotect() or madvise() on
 * any 4 KiB of it. The kernel would refuse that on a pool page, and would fill a discarded page of
 * an anonymous copy with zeros. So each hook first asks this table, and the table knows where the
 * bytes came from.
 *
 * A remap adds one entry, with a little state for each of its 4 KiB pages. Whatever the program
 * does to those pages later only changes that state. So the table can be too full for another
 * remap, but never too full to remember something.
 *
 * Only hp_ranges_add() and hp_ranges_have_room() need a lock, the remap lock. The other functions
 * never wait, make no system call, and are safe in a signal handler.
 *
 * An entry can be stale: libc unloads some libraries by itself, and programs make raw system calls.
 * Acting on a stale entry would overwrite memory that is somebody else's by now. So always ask
 * hp_range_is_live() (stale.h) before changing any memory because of one.
 */
#ifndef HP_UNDO_RANGES_H
#define HP_UNDO_RANGES_H

#include "libhp/base/span.h"

#define HP_MAX_RANGES 1024
/* In all ranges together. More would make our own BSS large enough for a transparent huge page. */
#define HP_MAX_HUGE_PAGES 1280

/* What the program can set on a mapping, and a replacement of that mapping has to get again. */
enum hp_page_flag {
	HP_LOCKED = 0x100, /* in memory, by mlock() */
	HP_DONTFORK = 0x200,
	HP_DONTDUMP = 0x400
};

struct hp_range {
	struct hp_span span;
	uintptr_t file_base;  /* the address that file offset 0 would have */
	uint64_t file_id;     /* hp_file_id(); 0 for BSS */
	const char *path;     /* may be NULL */
	uintptr_t image_base; /* the address that offset 0 of the image would have */
	uint64_t image_id;    /* hp_inode_id() of a shared image, or 0 */
	/*
	 * The address of the object's ELF header, and a hash of it. While the header is still
	 * there, the object is still loaded. 0 for an object that is never unloaded.
	 */
	uintptr_t header;
	uint64_t header_hash;
	int prot;     /* as the program believes it to be */
	bool on_pool; /* else it is an anonymous copy */
	bool is_data; /* a writable segment, so its bytes may differ from the file's */
};

/* Whether there is room for @nr_ranges more, of @len bytes in all. */
bool hp_ranges_have_room(size_t nr_ranges, size_t len);
/* Replaces whatever @range overlaps. False when there is no room. */
bool hp_ranges_add(const struct hp_range *range, bool is_locked);

/*
 * Allocators call the hooks very often, nearly always for memory of their own. This bit filter
 * rules out such a call by reading one word, however many ranges there are. It has a bit for each
 * huge page that was ever in a range or in the claim (see below), indexed by the page's number
 * modulo HP_FILTER_BITS. Only when the bit is set is the table searched.
 */
#define HP_FILTER_BITS 4096
extern __attribute__((visibility("hidden"))) _Atomic uint64_t hp_ranges_filter[HP_FILTER_BITS / 64];
bool hp_ranges_search(struct hp_span span);

/* Whether @span overlaps a range, or the claim. */
static inline bool hp_ranges_touch(struct hp_span span)
{
	uintptr_t page = span.start >> HP_HUGE_SHIFT, last = (span.end - 1) >> HP_HUGE_SHIFT;
	uint64_t bits = hp_ranges_filter[page % HP_FILTER_BITS / 64] >> page % 64;

	if (page / 64 == last / 64 && !(bits & (((uint64_t)2 << (last - page) % 64) - 1)))
		return false;
	return hp_ranges_search(span);
}

/*
 * The claim is the one span that is being remapped just now. A hook on it has to wait, or its call
 * could be undone when the huge pages replace the old mapping. An empty @span ends the claim.
 */
void hp_ranges_claim(struct hp_span span);
bool hp_ranges_is_claimed(struct hp_span span);

/* The lowest run of pages in @span that share an entry and a state. False when there is none. */
bool hp_ranges_first(struct hp_span span, struct hp_range *range);
/* The lowest run in @span that has @flag; empty when there is none. */
struct hp_span hp_ranges_first_with(struct hp_span span, enum hp_page_flag flag);

/* Visits those runs in order. The body may change the table. */
#define hp_ranges_foreach(range, within)                                        \
	for (struct hp_span rest_ = (within); hp_ranges_first(rest_, &(range)); \
	     rest_.start = (range).span.end)

/* Whether writable pool pages, or a shared image, were ever in the table. */
bool hp_ranges_had_pool_data(void);
bool hp_ranges_had_image(void);

/* What has happened to the pages of @span. */
void hp_ranges_note_protection(struct hp_span span, int prot);
void hp_ranges_note_flag(struct hp_span span, enum hp_page_flag flag, bool is_set);
void hp_ranges_note_anonymous(struct hp_span span);
void hp_ranges_forget(struct hp_span span);

/*
 * Around a call that may unmap @span. Forgetting it afterwards would be too late: another thread
 * may have loaded a library there by then. So the first hides the pages, and the second forgets or
 * shows again only those.
 */
void hp_ranges_hide(struct hp_span span);
void hp_ranges_end_hiding(struct hp_span span, bool is_gone);

/* In a new child, which inherits neither memory locks nor the pages with HP_DONTFORK. */
void hp_ranges_note_fork(void);

/* Forgets the objects for whose header @is_loaded says no. */
void hp_ranges_forget_unloaded(bool (*is_loaded)(uintptr_t header));

#endif
