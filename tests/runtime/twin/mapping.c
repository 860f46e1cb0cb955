/* Steps that map, unmap, protect and lock. */
#include "tests/runtime/twin/twin.h"

static long pick_protection(void)
{
	static const unsigned usual[] = { PROT_READ, READ_WRITE, PROT_READ | PROT_EXEC };

	return one_in(3) ? below(8) : ONE_OF(usual);
}

/* The file is read-only, so a shared mapping of it makes a later mprotect() fail halfway. */
static bool map_something(struct span span, long flags)
{
	long offset = below(2 * nr_pages) * page_size;

	if (one_in(2))
		return call_mmap(span, pick_protection(), flags | ANONYMOUS, -1, 0);
	if (one_in(4))
		return call_mmap(span, PROT_READ, flags | MAP_SHARED, mappable_file, offset);
	return call_mmap(span, pick_protection(), flags | MAP_PRIVATE, mappable_file, offset);
}

char *map_fresh(void *hint, size_t len)
{
	char *addr = mmap(hint, len, READ_WRITE, ANONYMOUS, -1, 0);

	if (addr == MAP_FAILED)
		die("cannot map fresh memory");
	return addr;
}

/* A hole must not outlive its step: dlclose() would unmap whatever had landed there. */
void fill_hole(struct span span)
{
	if (!map_something(span, one_in(2) ? MAP_FIXED : MAP_FIXED_NOREPLACE))
		die("cannot fill a hole");
}

void step_protect(struct span span)
{
	call_mprotect(span, pick_protection());
}

void step_map(struct span span)
{
	map_something(span, MAP_FIXED);
}

void step_unmap(struct span span)
{
	if (!call_munmap(span))
		return;
	if (one_in(2))
		step_read(span);
	fill_hole(span);
}

void step_lock(struct span span)
{
	if (span.count > self->nr_lockable)
		return;
	self->nr_lockable -= span.count;
	mark(span, WAS_LOCKED);
	call_mlock(span);
}

void step_unlock(struct span span)
{
	call_munlock(span);
}

/* Calls that the kernel refuses. They must change nothing. */
void step_refused(struct span span)
{
	struct span misaligned = span;

	misaligned.addr++;
	switch (below(7)) {
	case 0:
		call_munmap(misaligned);
		break;
	case 1:
		call_mprotect(misaligned, PROT_NONE);
		break;
	case 2:
		call_madvise(misaligned, MADV_DONTNEED, "DONTNEED");
		break;
	case 3:
		call_mmap(span, PROT_READ, MAP_PRIVATE | MAP_FIXED, -1, 0);
		break;
	case 4:
		call_mmap(span, READ_WRITE, MAP_SHARED | MAP_FIXED, mappable_file, 0);
		break;
	case 5:
		call_mmap(span, PROT_READ, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
		break;
	default:
		call_mremap(span, span.count, MREMAP_FIXED, span.addr);
	}
}
