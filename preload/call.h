/*
 * A call of the mmap family, on its way from the program to the next interposer or the kernel.
 *
 * Each handler passes the call on, and outside remapped ranges adds only hp_ranges_touch(): no lock
 * and no system call. On failure it returns -1 and sets errno, as libc does.
 */
#ifndef HP_CALL_H
#define HP_CALL_H

#include <sys/auxv.h>

#include "libhp/base/sys.h"
#include "libhp/undo/ranges.h"
#include "libhp/undo/restore.h"

struct hp_call {
	long number; /* SYS_* */
	uintptr_t arg[6];
	void *next; /* the next function of that name; NULL to go through syscall() */
};

long hp_call_pass(const struct hp_call *call);

typedef long hp_handler_fn(struct hp_call *call);
hp_handler_fn hp_on_mmap, hp_on_munmap, hp_on_mremap, hp_on_shmat;
hp_handler_fn hp_on_mprotect, hp_on_mseal, hp_on_mbind, hp_on_madvise;
hp_handler_fn hp_on_mlock, hp_on_mlockall;

/* The kernel has put a new mapping there, so what the table says of the place is out of date. */
static inline long hp_note_mapping(long addr, size_t len)
{
	struct hp_span span = { addr, addr + len };

	if (addr != -1 && hp_span_len(span) && hp_ranges_touch(span))
		hp_ranges_forget(hp_span_exterior(span, getauxval(AT_PAGESZ)));
	return addr;
}

/* The base pages of a call that concerns a remapped range; empty for any other call. */
static inline struct hp_span hp_remapped(uintptr_t addr, size_t len)
{
	struct hp_span span = { addr, addr + len };

	if (!hp_span_len(span) || !hp_ranges_touch(span))
		return (struct hp_span){ 0 };
	span = hp_span_exterior(span, getauxval(AT_PAGESZ));
	hp_restore_await_remap(span);
	/* The kernel refuses a misaligned call, and changes nothing. */
	return span.start == addr ? span : (struct hp_span){ 0 };
}

#endif
