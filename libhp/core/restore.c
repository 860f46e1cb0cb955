#include "libhp/core/restore.h"

#include <string.h>

#include "libhp/core/anon.h"
#include "libhp/core/guard.h"
#include "libhp/core/ranges.h"
#include "libhp/core/source.h"
#include "libhp/core/sys.h"

#define CHUNK 4096

/* Negative when the file is gone, out of reach or another one now. */
static int open_original(const struct hp_range *range)
{
	int fd = range->path ? hp_sys_open(AT_FDCWD, range->path, O_RDONLY) : -1;
	struct stat st;

	if (fd >= 0 && !hp_sys_fstat(fd, &st) && hp_file_id(&st) == range->file_id)
		return fd;
	hp_sys_close(fd);
	return -1;
}

static long map_original(const struct hp_range *range, int fd, int flags)
{
	return hp_sys(mmap, flags & MAP_FIXED ? range->span.start : 0, hp_span_len(range->span),
		      range->prot, MAP_PRIVATE | flags, fd, range->span.start - range->file_base);
}

/* A debugger may have written to the range. */
static long carry_changes(const struct hp_range *range, char *to)
{
	const char *from = (const char *)range->span.start;
	size_t len = hp_span_len(range->span);
	bool is_writable = false;

	for (size_t at = 0; at < len; at += CHUNK) {
		if (memcmp(to + at, from + at, CHUNK) == 0)
			continue;
		if (!is_writable && hp_sys(mprotect, to, len, PROT_READ | PROT_WRITE))
			return -EPERM;
		is_writable = true;
		memcpy(to + at, from + at, CHUNK);
		__builtin___clear_cache(to + at, to + at + CHUNK);
	}
	return is_writable ? hp_sys(mprotect, to, len, range->prot) : 0;
}

/* Builds the replacement aside and moves it in, so that other threads can go on running there. */
static bool move_to_file(const struct hp_range *range)
{
	int fd = range->prot & PROT_WRITE ? -1 : open_original(range);
	long addr = fd < 0 ? fd : map_original(range, fd, 0);

	hp_sys_close(fd);
	if (addr < 0)
		return false;
	if ((hp_sys_is_readable(range->span.start) && carry_changes(range, (char *)addr)) ||
	    hp_anon_move(addr, range->span)) {
		hp_sys(munmap, addr, hp_span_len(range->span));
		return false;
	}
	hp_ranges_forget(range->span);
	return true;
}

static bool move_to_anonymous(struct hp_span page)
{
	struct hp_range range;
	int prot = 0;
	long copy;

	if (!hp_sys_is_readable(page.start) || (copy = hp_anon_map(HP_HUGE_SIZE)) < 0)
		return false;
	hp_ranges_foreach(range, page)
		prot |= range.prot;
	memcpy((void *)copy, (void *)page.start, HP_HUGE_SIZE);
	__builtin___clear_cache((char *)copy, (char *)copy + HP_HUGE_SIZE);
	if (hp_sys(mprotect, copy, HP_HUGE_SIZE, prot) || hp_anon_move(copy, page)) {
		hp_sys(munmap, copy, HP_HUGE_SIZE);
		return false;
	}
	hp_ranges_leave_pool(page);
	return true;
}

/* @pages are whole, and on the pool. Where they have one file mapping, they get one again. */
static void leave_pool(struct hp_span pages)
{
	struct hp_range range;

	if (!hp_ranges_first(pages, &range) ||
	    (hp_span_len(range.span) == hp_span_len(pages) && move_to_file(&range)))
		return;
	/* Data, a file out of reach, or an edge, whose sides cannot leave a pool page one by one.
	 */
	for (uintptr_t at = pages.start; at < pages.end; at += HP_HUGE_SIZE) {
		struct hp_span page = { at, at + HP_HUGE_SIZE };

		if (!move_to_anonymous(page))
			continue;
		hp_ranges_foreach(range, page)
			move_to_file(&range);
	}
}

/* @keep_prot is a protection that may stay on the pool, or -1. */
static void restore(struct hp_span span, int keep_prot)
{
	struct hp_range range;

	hp_ranges_verify(hp_span_exterior(span, HP_HUGE_SIZE));
	hp_ranges_foreach(range, span) {
		/* The read-only side of an edge is executable while it is on the pool. */
		if (range.on_pool && (range.prot != keep_prot || keep_prot == PROT_READ))
			leave_pool(hp_span_exterior(range.span, HP_HUGE_SIZE));
	}
}

void hp_restore_for_protect(struct hp_span span, int prot)
{
	struct hp_guard guard = hp_guard_take();

	restore(span, prot);
	hp_guard_drop(guard);
}

void hp_restore_all(struct hp_span span)
{
	hp_restore_for_protect(span, -1);
}

void hp_restore_ends(struct hp_span span)
{
	if (span.start % HP_HUGE_SIZE)
		hp_restore_all((struct hp_span){ span.start, span.start + 1 });
	if (span.end % HP_HUGE_SIZE)
		hp_restore_all((struct hp_span){ span.end - 1, span.end });
}

void hp_restore_note_protection(struct hp_span span, int prot)
{
	struct hp_guard guard = hp_guard_take();
	struct hp_range range;

	hp_ranges_foreach(range, span) {
		if (range.prot == prot)
			continue;
		range.prot = prot;
		hp_ranges_add(&range);
	}
	hp_guard_drop(guard);
}

void hp_restore_for_move(struct hp_span span)
{
	struct hp_guard guard = hp_guard_take();
	struct hp_range range;

	restore(span, -1);
	hp_ranges_foreach(range, span)
		if (!range.on_pool && range.prot & PROT_READ)
			move_to_file(&range);
	hp_guard_drop(guard);
}

void hp_restore_forget(struct hp_span span)
{
	struct hp_guard guard = hp_guard_take();

	hp_ranges_forget(span);
	hp_guard_drop(guard);
}

void hp_restore_for_discard(struct hp_span span)
{
	struct hp_guard guard = hp_guard_take();
	struct hp_range range;

	restore(span, -1);
	hp_ranges_foreach(range, span) {
		int fd = range.on_pool ? -1 : open_original(&range);

		if (fd >= 0 && map_original(&range, fd, MAP_FIXED) >= 0)
			hp_ranges_forget(range.span);
		hp_sys_close(fd);
	}
	hp_guard_drop(guard);
}

struct hp_span hp_restore_first_stand_in(struct hp_span span)
{
	struct hp_guard guard = hp_guard_take();
	struct hp_range range;
	bool found;

	hp_ranges_verify(span);
	found = hp_ranges_first(span, &range);
	hp_guard_drop(guard);
	return found ? range.span : (struct hp_span){ 0 };
}

int hp_restore_open_original(int fd, uint64_t *offset)
{
	struct hp_range range, found = { 0 };
	struct hp_guard guard;
	struct stat st;

	if (hp_sys_fstat(fd, &st) || (size_t)st.st_blksize != HP_HUGE_SIZE)
		return -1;
	guard = hp_guard_take();
	hp_ranges_foreach(range, HP_EVERYWHERE)
		if (range.image_id == hp_inode_id(&st) &&
		    (!found.image_id || range.span.start <= range.image_base + *offset))
			found = range;
	hp_guard_drop(guard);
	fd = open_original(&found);
	if (fd >= 0)
		*offset += found.image_base - found.file_base;
	return fd;
}
