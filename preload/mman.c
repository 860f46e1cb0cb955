/*
 * The mmap family. Each hook passes the program's call on to the next interposer, and outside
 * remapped ranges adds only hp_ranges_touch(). Nothing here but the next function changes errno.
 */
#undef _FILE_OFFSET_BITS /* it would rename mmap */
#include <stdarg.h>
#include <sys/auxv.h>

#include "libhp/core/ranges.h"
#include "libhp/core/restore.h"
#include "libhp/core/selfmap.h"
#include "libhp/core/sys.h"
#include "preload/preload.h"

#undef mmap64 /* musl's */
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif

typedef void *mmap_fn(void *addr, size_t len, int prot, int flags, int fd, off_t offset);

/* NOLINTBEGIN(readability-redundant-declaration): musl's headers lack them */
HP_EXPORT mmap_fn mmap64;
HP_EXPORT int pkey_mprotect(void *addr, size_t len, int prot, int key);
/* NOLINTEND(readability-redundant-declaration) */

/* For a libc that lacks a function that a program found here. */
static long unsupported(void)
{
	errno = ENOSYS;
	return -1;
}

#define NEXT(name) HP_NEXT(name, unsupported)

/* The base pages of a call that concerns a remapped range; empty for any other call. */
static inline struct hp_span remapped(const void *addr, size_t len)
{
	struct hp_span span = { (uintptr_t)addr, (uintptr_t)addr + len }, pages;

	if (!hp_span_len(span) || !hp_ranges_touch(span))
		return (struct hp_span){ 0 };
	pages = hp_span_exterior(span, getauxval(AT_PAGESZ));
	/* The kernel refuses a misaligned call, and changes nothing. */
	return pages.start == span.start ? pages : (struct hp_span){ 0 };
}

/* The kernel put a new mapping there: what the table says of it is out of date. */
static inline void note_mapping(const void *addr, size_t len)
{
	struct hp_span span = remapped(addr, len);

	if (hp_span_len(span))
		hp_restore_forget(span);
}

/* As a loader maps segments; a linker or a debugger that reads a library does neither. */
static bool may_be_segment(const void *addr, size_t len, int prot, int flags)
{
	struct hp_span span = { (uintptr_t)addr, (uintptr_t)addr + len };

	return (flags & MAP_TYPE) == MAP_PRIVATE && !(prot & PROT_WRITE) &&
	       (prot & PROT_EXEC || (prot && flags & MAP_FIXED)) &&
	       hp_span_len(hp_span_interior(span));
}

/*
 * hugetlbfs refuses a 4 KiB-aligned piece of an image, unless it happens to start on a huge page:
 * then it silently maps, and replaces, a whole 2 MiB.
 */
static bool would_round_up(const void *addr, int prot, int flags, off_t offset)
{
	bool is_fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);

	return prot & PROT_EXEC &&
	       (is_fixed ? (uintptr_t)addr : (size_t)offset) % HP_HUGE_SIZE == 0;
}

static void *map_file(mmap_fn *next, void *addr, size_t len, int prot, int flags, int fd,
		      off_t offset)
{
	bool look_first = hp_ranges_had_image() && would_round_up(addr, prot, flags, offset);
	int saved_errno = errno, original;
	uint64_t original_offset = offset;
	void *result;

	if (!look_first) {
		result = next(addr, len, prot, flags, fd, offset);
		if (result != MAP_FAILED || !hp_ranges_had_image())
			return result;
	}
	original = hp_restore_open_original(fd, &original_offset);
	if (original < 0)
		return look_first ? next(addr, len, prot, flags, fd, offset) : MAP_FAILED;
	errno = saved_errno;
	result = next(addr, len, prot, flags, original, (off_t)original_offset);
	hp_sys_close(original);
	return result;
}

static void *map_with_care(mmap_fn *next, void *addr, size_t len, int prot, int flags, int fd,
			   off_t offset)
{
	struct hp_span span = flags & MAP_FIXED ? remapped(addr, len) : (struct hp_span){ 0 };
	bool has_file = !(flags & MAP_ANONYMOUS);

	if (hp_span_len(span))
		hp_restore_ends(span);
	addr = has_file ? map_file(next, addr, len, prot, flags, fd, offset) :
			  next(addr, len, prot, flags, fd, offset);
	if (addr == MAP_FAILED)
		return addr;
	note_mapping(addr, len);
	if (has_file && hp_preload_scan && may_be_segment(addr, len, prot, flags))
		hp_selfmap_remap(hp_preload_scan->settings, fd,
				 (struct hp_part){ { (uintptr_t)addr, (uintptr_t)addr + len },
						   offset,
						   prot });
	return addr;
}

/* What allocators do, all day. */
static inline void *map(mmap_fn *next, void *addr, size_t len, int prot, int flags, int fd,
			off_t offset)
{
	if ((flags & (MAP_ANONYMOUS | MAP_FIXED)) != MAP_ANONYMOUS)
		return map_with_care(next, addr, len, prot, flags, fd, offset);
	addr = next(addr, len, prot, flags, fd, offset);
	note_mapping(addr, len);
	return addr;
}

HP_EXPORT void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	return map(NEXT(mmap), addr, len, prot, flags, fd, offset);
}

void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	mmap_fn *next = HP_NEXT(mmap64, NULL);

	return map(next ? next : NEXT(mmap), addr, len, prot, flags, fd, offset);
}

HP_EXPORT int munmap(void *addr, size_t len)
{
	struct hp_span span = remapped(addr, len);

	/* Forget first: once it is unmapped, another thread may load a library there. */
	if (hp_span_len(span)) {
		hp_restore_ends(span);
		hp_restore_forget(span);
	}
	return NEXT(munmap)(addr, len);
}

HP_EXPORT int mprotect(void *addr, size_t len, int prot)
{
	struct hp_span span = remapped(addr, len);
	int err;

	if (!hp_span_len(span))
		return NEXT(mprotect)(addr, len, prot);
	hp_restore_for_protect(span, prot);
	err = NEXT(mprotect)(addr, len, prot);
	if (!err)
		hp_restore_note_protection(span, prot);
	return err;
}

int pkey_mprotect(void *addr, size_t len, int prot, int key)
{
	struct hp_span span = remapped(addr, len);
	int err;

	if (hp_span_len(span))
		hp_restore_all(span);
	err = NEXT(pkey_mprotect)(addr, len, prot, key);
	if (!err && hp_span_len(span))
		hp_restore_note_protection(span, prot);
	return err;
}

/* Where the file is out of reach the bytes stay, which for unpatched pages is the same thing. */
static int discard(struct hp_span span, int advice)
{
	int err = 0;

	hp_restore_for_discard(span);
	while (hp_span_len(span) && !err) {
		struct hp_span kept = hp_restore_first_stand_in(span);

		if (!hp_span_len(kept))
			kept = (struct hp_span){ span.end, span.end };
		if (kept.start > span.start)
			err = NEXT(madvise)((void *)span.start, kept.start - span.start, advice);
		span.start = kept.end;
	}
	return err;
}

static void prepare_advice(struct hp_span span, int advice)
{
	if (advice == MADV_HUGEPAGE)
		hp_restore_ends(span);
	else if (advice != MADV_NORMAL && advice != MADV_WILLNEED && advice != MADV_POPULATE_READ)
		hp_restore_all(span);
}

HP_EXPORT int madvise(void *addr, size_t len, int advice)
{
	struct hp_span span = remapped(addr, len);

	if (!hp_span_len(span))
		return NEXT(madvise)(addr, len, advice);
	if (advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED)
		return discard(span, advice);
	prepare_advice(span, advice);
	/* A file mapping refuses these; its anonymous stand-in would turn into zeros. */
	if ((advice == MADV_FREE || advice == MADV_WIPEONFORK || advice == MADV_REMOVE) &&
	    hp_span_len(hp_restore_first_stand_in(span))) {
		errno = advice == MADV_REMOVE ? EACCES : EINVAL;
		return -1;
	}
	return NEXT(madvise)(addr, len, advice);
}

/* libc makes the system call itself, and ignores POSIX_MADV_DONTNEED. */
HP_EXPORT int posix_madvise(void *addr, size_t len, int advice)
{
	struct hp_span span = remapped(addr, len);

	if (hp_span_len(span) && advice != POSIX_MADV_DONTNEED)
		prepare_advice(span, advice);
	return NEXT(posix_madvise)(addr, len, advice);
}

HP_EXPORT void *mremap(void *addr, size_t len, size_t new_len, int flags, ...)
{
	struct hp_span from = remapped(addr, len), to = { 0 };
	void *target = NULL, *result;
	va_list args;

	va_start(args, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		target = va_arg(args, void *);
	va_end(args);
	if (flags & MREMAP_FIXED)
		to = remapped(target, new_len);
	if (hp_span_len(from))
		hp_restore_for_move(from);
	if (hp_span_len(to))
		hp_restore_ends(to);
	result = NEXT(mremap)(addr, len, new_len, flags, target);
	if (result == MAP_FAILED)
		return result;
	if (hp_span_len(from))
		hp_restore_forget(from);
	note_mapping(result, new_len);
	return result;
}
