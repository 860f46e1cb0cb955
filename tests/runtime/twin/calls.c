/* The mmap family. The numbers are longs, because that is what syscall() reads. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libhp/base/sys.h"
#include "tests/runtime/twin/twin.h"

static const char *pick_way(void)
{
	if (getenv("TWIN_RAW") && one_in(2))
		return "raw ";
	return one_in(4) && !is_skipped("syscall") ? "SYS_" : "";
}

static long as_libc(long result)
{
	if (result < 0)
		errno = (int)-result;
	return result < 0 ? -1 : result;
}

#define CALL(way, name, ...)                                  \
	(*(way) == 'r' ? as_libc(hp_sys(name, __VA_ARGS__)) : \
	 *(way)	       ? syscall(SYS_##name, __VA_ARGS__) :   \
			 (long)name(__VA_ARGS__))
#define PAGES(span) (span).addr, (page_size * (span).count)

bool call_mmap(struct span span, long prot, long flags, long fd, long offset)
{
	const char *way = pick_way();

	begin(&span, "%smmap prot=%ld flags=%#lx offset=%#lx", way, prot, flags, offset);
	return end_call(CALL(way, mmap, PAGES(span), prot, flags, fd, offset) == (long)span.addr);
}

bool call_munmap(struct span span)
{
	const char *way = pick_way();

	begin(&span, "%smunmap", way);
	return end_call(CALL(way, munmap, PAGES(span)) == 0);
}

bool call_mprotect(struct span span, long prot)
{
	const char *way = pick_way();

	begin(&span, "%smprotect prot=%ld", way, prot);
	return end_call(CALL(way, mprotect, PAGES(span), prot) == 0);
}

bool call_madvise(struct span span, long advice, const char *name)
{
	const char *way = pick_way();

	begin(&span, "%smadvise %s", way, name);
	return end_call(CALL(way, madvise, PAGES(span), advice) == 0);
}

bool call_mremap(struct span span, unsigned new_count, long flags, char *target)
{
	const char *way = pick_way();

	begin(&span, "%smremap pages=%u flags=%ld", way, new_count, flags);
	return end_call(CALL(way, mremap, PAGES(span), new_count * page_size, flags, target) ==
			(long)target);
}

bool call_mlock(struct span span)
{
	const char *way = pick_way();

	begin(&span, "%smlock", way);
	return end_call(CALL(way, mlock, PAGES(span)) == 0);
}

bool call_munlock(struct span span)
{
	const char *way = pick_way();

	begin(&span, "%smunlock", way);
	return end_call(CALL(way, munlock, PAGES(span)) == 0);
}
