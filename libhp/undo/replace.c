#include "libhp/undo/replace.h"

#include <string.h>

#include "libhp/base/anon.h"
#include "libhp/base/sys.h"

#define CHUNK 4096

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

/* Brings @copy up to date with @span and moves it there, or unmaps it. */
static bool swap_in(long copy, int copy_prot, struct hp_span span, int prot)
{
	size_t len = hp_span_len(span);

	if (copy < 0)
		return false;
	if (!(prot & PROT_READ))
		hp_sys(mprotect, span.start, len, prot | PROT_READ);
	if (hp_sys_is_readable(span.start) && carry_changes(span, copy_prot, (char *)copy) &&
	    !hp_sys(mprotect, copy, len, prot) && !hp_anon_move(copy, span))
		return true;
	if (!(prot & PROT_READ))
		hp_sys(mprotect, span.start, len, prot);
	hp_sys(munmap, copy, len);
	return false;
}

bool hp_replace_with_file(const struct hp_range *range)
{
	struct hp_file file = hp_original_open(range);
	int prot = range->prot | PROT_READ;
	long copy = file.fd < 0 ? file.fd :
				  hp_sys(mmap, 0, hp_span_len(range->span), prot, MAP_PRIVATE,
					 file.fd, range->span.start - range->file_base);

	hp_file_close(file);
	return swap_in(copy, prot, range->span, range->prot);
}

bool hp_replace_with_memfd(struct hp_span span, int prot)
{
	long len = (long)hp_span_len(span);
	int fd = hp_file_may_grow_to(len) ? hp_sys(memfd_create, "libhp", HP_MFD_CLOEXEC) : -1;
	bool is_done = fd >= 0 && hp_sys(write, fd, span.start, len) == len &&
		       hp_sys(mmap, span.start, len, prot, MAP_PRIVATE | MAP_FIXED, fd, 0) >= 0;

	hp_sys_close(fd);
	return is_done;
}

bool hp_replace_with_anonymous(struct hp_span span, int prot)
{
	return swap_in(hp_anon_map(hp_span_len(span)), PROT_READ | PROT_WRITE, span, prot);
}

static void set_flag(struct hp_span span, enum hp_page_flag flag)
{
	if (flag == HP_LOCKED)
		hp_sys(mlock, span.start, hp_span_len(span));
	else
		hp_sys(madvise, span.start, hp_span_len(span),
		       flag == HP_DONTFORK ? MADV_DONTFORK : MADV_DONTDUMP);
}

void hp_replace_flags(struct hp_span span)
{
	for (enum hp_page_flag flag = HP_LOCKED; flag <= HP_DONTDUMP; flag <<= 1)
		for (struct hp_span rest = span, run;
		     hp_span_len(run = hp_ranges_first_with(rest, flag)); rest.start = run.end)
			set_flag(run, flag);
}
