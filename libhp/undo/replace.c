#include "libhp/undo/replace.h"

#include <string.h>

#include "libhp/base/anon.h"
#include "libhp/base/maps.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define CHUNK 4096

struct walk {
	struct hp_range *range;
	struct hp_span span;
	hp_visit_piece_fn *visit;
	void *context;
	struct hp_piece mapping;
};

static void visit_kept(const struct walk *walk)
{
	struct hp_span rest = hp_span_common(walk->span, walk->mapping.span);
	struct hp_piece piece = walk->mapping;

	for (; hp_span_len(piece.span = hp_range_first_kept(walk->range, rest));
	     rest.start = piece.span.end)
		walk->visit(walk->range, piece, walk->context);
}

/* "VmFlags: rd wr lo" */
static bool has_flag(const char *line, const char *flag)
{
	for (; *(line = strchrnul(line, ' ')); line++)
		if (hp_string_starts(line + 1, flag))
			return true;
	return false;
}

static bool visit_line(char *line, void *context)
{
	struct walk *walk = context;
	struct hp_mapping mapping;

	if (hp_mapping_parse(line, &mapping))
		walk->mapping = (struct hp_piece){ .span = mapping.span, .prot = mapping.prot };
	if (!hp_string_starts(line, "VmFlags:"))
		return walk->mapping.span.start < walk->span.end;
	walk->mapping.is_locked = has_flag(line, "ht") ? hp_sys_is_locked(walk->range->header, 1) :
							 has_flag(line, "lo");
	walk->mapping.dont_fork = has_flag(line, "dc");
	walk->mapping.dont_dump = has_flag(line, "dd");
	visit_kept(walk);
	return walk->mapping.span.end < walk->span.end;
}

/* The kernel does not lock pool pages. After mlockall(), it has locked the file's first page. */
void hp_pieces_visit(struct hp_range *range, struct hp_span span, hp_visit_piece_fn *visit,
		     void *context)
{
	struct walk walk = { range, hp_span_common(range->span, span), visit, .context = context };

	if (!hp_span_len(hp_range_first_kept(range, span)))
		return;
	if (range->is_changed) {
		hp_proc_lines(HP_SELF "/smaps", visit_line, &walk);
		return;
	}
	walk.mapping = (struct hp_piece){ range->span, range->prot,
					  .is_locked = hp_sys_is_locked(range->header, 1) };
	visit_kept(&walk);
}

struct hp_file hp_original_open(const struct hp_range *range)
{
	struct hp_file none = { -ENOENT, false },
		       file = range->path ? hp_file_open(range->path) : none;
	struct stat st;

	if (file.fd >= 0 && !hp_sys_fstat(file.fd, &st) && hp_file_id(&st) == range->file_id)
		return file;
	hp_file_close(file);
	return none;
}

/* After mlockall(MCL_FUTURE), a new mapping is locked although the old one was not. */
static bool set_flags(struct hp_piece piece)
{
	size_t len = hp_span_len(piece.span);

	if (piece.is_locked)
		hp_sys(mlock, piece.span.start, len);
	else if (hp_sys_is_locked(piece.span.start, len))
		hp_sys(munlock, piece.span.start, len);
	if (piece.dont_fork)
		hp_sys(madvise, piece.span.start, len, MADV_DONTFORK);
	if (piece.dont_dump)
		hp_sys(madvise, piece.span.start, len, MADV_DONTDUMP);
	return true;
}

bool hp_replace_with_copy(struct hp_piece piece, uintptr_t copy)
{
	size_t len = hp_span_len(piece.span);

	if (!hp_sys(mprotect, copy, len, piece.prot) && !hp_anon_move(copy, piece.span))
		return set_flags(piece);
	hp_sys(munmap, copy, len);
	return false;
}

/* Copies the pages that differ. The rest stay the file's own, and cost no memory. */
static bool carry_changes(struct hp_span span, int prot, char *to)
{
	const char *from = (const char *)span.start;
	size_t len = hp_span_len(span);
	bool is_writable = prot & PROT_WRITE;

	for (size_t at = 0; at < len; at += CHUNK) {
		if (memcmp(to + at, from + at, CHUNK) == 0)
			continue;
		if (!is_writable && hp_sys(mprotect, to, len, PROT_READ | PROT_WRITE))
			return false;
		is_writable = true;
		memcpy(to + at, from + at, CHUNK);
		__builtin___clear_cache(to + at, to + at + CHUNK);
	}
	return true;
}

/* Brings @copy up to date with the piece and moves it there, or unmaps it. */
static bool swap_in(long copy, int copy_prot, struct hp_piece piece)
{
	size_t len = hp_span_len(piece.span);

	if (copy < 0)
		return false;
	if (!(piece.prot & PROT_READ))
		hp_sys(mprotect, piece.span.start, len, piece.prot | PROT_READ);
	if (!hp_sys_is_readable(piece.span.start) ||
	    !carry_changes(piece.span, copy_prot, (char *)copy))
		hp_sys(munmap, copy, len);
	else if (hp_replace_with_copy(piece, copy))
		return true;
	if (!(piece.prot & PROT_READ))
		hp_sys(mprotect, piece.span.start, len, piece.prot);
	return false;
}

bool hp_replace_with_file(const struct hp_range *range, struct hp_piece piece, int fd)
{
	int prot = piece.prot | PROT_READ;

	return fd >= 0 && swap_in(hp_sys(mmap, 0, hp_span_len(piece.span), prot, MAP_PRIVATE, fd,
					 piece.span.start - range->file_base),
				  prot, piece);
}

bool hp_replace_with_memfd(struct hp_piece piece)
{
	long len = (long)hp_span_len(piece.span);
	int fd = hp_file_may_grow_to(len) ? hp_sys_memfd("libhp", 0) : -1;
	bool is_done = fd >= 0 && hp_sys(write, fd, piece.span.start, len) == len &&
		       hp_sys(mmap, piece.span.start, len, piece.prot, MAP_PRIVATE | MAP_FIXED, fd,
			      0) >= 0;

	hp_sys_close(fd);
	return is_done && set_flags(piece);
}

bool hp_replace_with_anonymous(struct hp_piece piece)
{
	return swap_in(hp_anon_map(hp_span_len(piece.span)), PROT_READ | PROT_WRITE, piece);
}
