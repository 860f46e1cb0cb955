#include "libhp/undo/discard.h"

#include <string.h>

#include "libhp/base/sys.h"
#include "libhp/undo/replace.h"
#include "libhp/undo/restore.h"

#define SMALLEST_PAGE 4096

/* Reads the file's bytes over the range. The mapping keeps its huge pages and its flags. */
static bool read_in_place(const struct hp_range *range, int fd)
{
	char *bytes = (char *)range->span.start;
	size_t len = hp_span_len(range->span);
	long got = range->file_id ?
			   hp_file_read(fd, bytes, len, range->span.start - range->file_base) :
			   0;

	if (got >= 0)
		memset(bytes + got, 0, len - got);
	if (got >= 0 && range->prot & PROT_EXEC)
		__builtin___clear_cache(bytes, bytes + len);
	return got >= 0;
}

/*
 * Linux 6.13 and 6.14 refuse MADV_GUARD_INSTALL on a file mapping. Find that out first, because
 * mapping the file discards the data, and a call that fails must keep it.
 */
static bool can_guard(int fd)
{
	long page = hp_sys(mmap, 0, SMALLEST_PAGE, PROT_NONE, MAP_PRIVATE, fd, 0);
	bool can = page >= 0 && !hp_sys(madvise, page, SMALLEST_PAGE, MADV_GUARD_INSTALL);

	if (page >= 0)
		hp_sys(munmap, page, SMALLEST_PAGE);
	return can;
}

static bool map_in_place(const struct hp_range *range, int fd)
{
	if (range->on_pool ||
	    hp_sys(mmap, range->span.start, hp_span_len(range->span), range->prot,
		   MAP_PRIVATE | MAP_FIXED, fd, range->span.start - range->file_base) < 0)
		return false;
	hp_replace_flags(range->span);
	hp_ranges_forget(range->span);
	return true;
}

static long discard(const struct hp_range *range, int advice)
{
	struct hp_file file = hp_original_open(range);
	bool has_bytes = file.fd >= 0 || !range->file_id;
	/* If the file is gone, the bytes stay. That is right unless they were written to. */
	long result = 0;

	if (advice == MADV_GUARD_INSTALL)
		result = file.fd >= 0 && can_guard(file.fd) && map_in_place(range, file.fd) ?
				 HP_FOR_KERNEL :
				 -EINVAL;
	else if (has_bytes && !(range->prot & PROT_WRITE && read_in_place(range, file.fd)))
		result = map_in_place(range, file.fd) ? HP_FOR_KERNEL : 0;
	hp_file_close(file);
	return result;
}

static long discard_first(struct hp_span *span, int advice)
{
	struct hp_range range;
	struct hp_span locked;

	if (!hp_ranges_first(*span, &range))
		return HP_FOR_KERNEL;
	if (range.span.start > span->start) {
		span->end = range.span.start;
		return HP_FOR_KERNEL;
	}
	locked = hp_ranges_first_with(range.span, HP_LOCKED);
	if (hp_span_len(locked) && advice != MADV_DONTNEED_LOCKED)
		range.span.end = locked.start;
	if (!hp_span_len(range.span))
		return -EINVAL;
	*span = range.span;
	/* A private file mapping refuses these. */
	if (advice == MADV_FREE || advice == MADV_WIPEONFORK || advice == MADV_REMOVE)
		return advice == MADV_REMOVE && range.file_id ? -EACCES : -EINVAL;
	return discard(&range, advice);
}

bool hp_advice_discards(int advice)
{
	return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED ||
	       advice == MADV_GUARD_INSTALL || advice == MADV_FREE || advice == MADV_WIPEONFORK ||
	       advice == MADV_REMOVE;
}

long hp_discard_first(struct hp_span *span, int advice)
{
	struct hp_range range;
	struct hp_held_lock held;
	long result;

	if (!hp_ranges_first(*span, &range))
		return HP_FOR_KERNEL;
	span->end = range.span.end;
	held = hp_restore_begin(*span);
	result = discard_first(span, advice);
	hp_lock_drop(held);
	return result;
}
