/* Steps that advise. MADV_COLLAPSE is left out: its result depends on addresses and free memory. */
#include "tests/runtime/twin/twin.h"

/* Old headers lack these. */
enum {
	FREE = 8,
	WIPEONFORK = 18,
	KEEPONFORK,
	COLD,
	PAGEOUT,
	POPULATE_READ,
	POPULATE_WRITE,
	DONTNEED_LOCKED,
	GUARD_INSTALL = 102,
	GUARD_REMOVE,
	UNDEFINED = 77,
};

/* clang-format off */
#define OLD(name) { MADV_##name, #name }
#define NEW(name) { name, #name }

/* What changes bytes, now or in a child, is there twice. */
static const struct advice {
	int number;
	const char *name;
} kinds[] = {
	OLD(NORMAL), OLD(RANDOM), OLD(SEQUENTIAL), OLD(WILLNEED), OLD(REMOVE), OLD(DONTFORK),
	OLD(DOFORK), OLD(MERGEABLE), OLD(UNMERGEABLE), OLD(HUGEPAGE), OLD(NOHUGEPAGE),
	OLD(DONTDUMP), OLD(DODUMP), NEW(FREE), NEW(WIPEONFORK), NEW(KEEPONFORK), NEW(COLD),
	NEW(PAGEOUT), NEW(POPULATE_READ), NEW(POPULATE_WRITE), NEW(DONTNEED_LOCKED),
	NEW(GUARD_INSTALL), NEW(GUARD_REMOVE), NEW(UNDEFINED),
	OLD(DONTFORK), NEW(FREE), NEW(WIPEONFORK), NEW(DONTNEED_LOCKED), NEW(GUARD_INSTALL),
};
/* clang-format on */

void step_discard(struct span span)
{
	call_madvise(span, MADV_DONTNEED, "DONTNEED");
}

void step_advise(struct span span)
{
	struct advice advice = ONE_OF(kinds);
	bool ok;

	if (is_skipped(advice.name))
		return;
	/* More would make the run wait for the disk. */
	if (advice.number == PAGEOUT)
		span = first_pages(span, 1);
	if (advice.number == MADV_DONTFORK)
		mark(span, WAS_DONTFORK);
	ok = call_madvise(span, advice.number, advice.name);
	/* Freed pages may or may not keep their bytes. A failed call may have freed some. */
	if (advice.number == FREE && (ok || span.count > 1))
		step_discard(span);
	if (advice.number == GUARD_INSTALL && one_in(2)) {
		step_read(span);
		call_madvise(span, GUARD_REMOVE, "GUARD_REMOVE");
	}
}

/* glibc ignores POSIX_MADV_DONTNEED, and passes any other number on to the kernel. */
void step_posix_advise(struct span span)
{
	static const int numbers[] = { POSIX_MADV_NORMAL,
				       POSIX_MADV_RANDOM,
				       POSIX_MADV_SEQUENTIAL,
				       POSIX_MADV_WILLNEED,
				       POSIX_MADV_DONTNEED,
				       DONTNEED_LOCKED,
				       UNDEFINED };
	int advice = ONE_OF(numbers);

	begin(&span, "posix_madvise %d", advice);
	end("%d", posix_madvise(span.addr, span.count * page_size, advice));
}
