#include "preload/memory.h"

#include <sys/auxv.h>
#include <sys/shm.h>

#include "libhp/base/sys.h"
#include "libhp/loader/plugs.h"
#include "libhp/undo/ranges.h"
#include "libhp/undo/restore.h"
#include "preload/map.h"

/* The base pages of a call that concerns a range; empty for any other call. */
static struct hp_span remapped(uintptr_t addr, size_t len)
{
	struct hp_span span = { addr, addr + len };

	if (!hp_span_len(span) || !hp_ranges_touch(span))
		return (struct hp_span){ 0 };
	span = hp_span_exterior(span, getauxval(AT_PAGESZ));
	/* The kernel refuses a misaligned call, and changes nothing. */
	return span.start == addr ? span : (struct hp_span){ 0 };
}

/* Whether the pages concern a range. */
static bool restore(uintptr_t addr, size_t len, enum hp_intent intent)
{
	struct hp_span span = remapped(addr, len);

	if (hp_span_len(span))
		hp_restore(span, intent, NULL);
	return hp_span_len(span);
}

static long protect(struct hp_call *call)
{
	struct hp_span span = remapped(call->arg[0], call->arg[1]);
	long result;

	if (!hp_span_len(span)) {
		result = hp_call_pass(call);
		/* A remap that has begun meanwhile may undo the call, and lose a patch. */
		span = remapped(call->arg[0], call->arg[1]);
		if (!hp_span_len(span))
			return result;
	}
	if (call->number != SYS_mprotect || !hp_restore_has_protection(span, (int)call->arg[2]))
		hp_restore(span, HP_TO_CHANGE, NULL);
	return hp_call_pass(call);
}

/*
 * Pages that could not go back to their file keep their bytes, which is right unless they were
 * written to. A private file mapping refuses the other kinds of discard.
 */
static long discard(struct hp_call call, struct hp_span rest)
{
	bool refuses = call.arg[2] != MADV_DONTNEED && call.arg[2] != MADV_DONTNEED_LOCKED, on_pool;

	while (hp_span_len(rest)) {
		struct hp_span kept = hp_restore(rest, HP_TO_DISCARD, &on_pool);

		call.arg[0] = rest.start;
		call.arg[1] = kept.start - rest.start;
		if (call.arg[1] && hp_call_pass(&call))
			return -1;
		if (hp_span_len(kept) && (refuses || on_pool)) {
			errno = EINVAL;
			return -1;
		}
		rest.start = kept.end;
	}
	return 0;
}

static long advise(struct hp_call *call)
{
	struct hp_span span = remapped(call->arg[0], call->arg[1]);
	int advice = (int)call->arg[2];

	call->arg[2] = advice;
	if (!hp_span_len(span) || advice == MADV_NORMAL || advice == MADV_WILLNEED ||
	    advice == MADV_POPULATE_READ ||
	    (advice == MADV_HUGEPAGE && (span.start | span.end) % HP_HUGE_SIZE == 0))
		return hp_call_pass(call);
	if (advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED ||
	    advice == MADV_GUARD_INSTALL || advice == MADV_FREE || advice == MADV_WIPEONFORK ||
	    advice == MADV_REMOVE)
		return discard(*call, span);
	hp_restore(span, HP_TO_CHANGE, NULL);
	return hp_call_pass(call);
}

/* A mapping that stays in its place loses at most its end. */
static void before_mremap(const uintptr_t *arg)
{
	int flags = (int)arg[3];
	bool is_moving = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ||
			 (flags & MREMAP_MAYMOVE && arg[2] > arg[1]);
	size_t nr_staying = is_moving ? 0 : hp_round_up(arg[2], getauxval(AT_PAGESZ));

	if (nr_staying < arg[1])
		restore(arg[0] + nr_staying, arg[1] - nr_staying,
			is_moving ? HP_TO_MOVE : HP_TO_REMOVE);
	if (nr_staying)
		restore(arg[0], arg[1], HP_TO_CHANGE);
	if (flags & MREMAP_FIXED)
		restore(arg[4], arg[2], HP_TO_REMOVE);
}

/* The size takes a system call, so ask only for an address inside a remapped library. */
static void before_shmat(const uintptr_t *arg)
{
	uintptr_t addr = arg[2] & SHM_RND ? hp_round_down(arg[1], getauxval(AT_PAGESZ)) : arg[1];
	struct shmid_ds segment = { 0 };

	hp_ranges_foreach(range, ((struct hp_span){ addr, UINTPTR_MAX })) {
		if (addr >= range->header && hp_sys(shmctl, arg[0], IPC_STAT, &segment) >= 0) {
			restore(addr, segment.shm_segsz, HP_TO_REMOVE);
			return;
		}
	}
}

bool hp_memory_handles(long number)
{
	return number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
	       number == SYS_shmat || number == SYS_mprotect || number == SYS_pkey_mprotect ||
	       number == SYS_mseal || number == SYS_mbind || number == SYS_madvise ||
	       number == SYS_mlock || number == SYS_mlock2 || number == SYS_munlock ||
	       number == SYS_mlockall;
}

long hp_memory_call(struct hp_call *call)
{
	const uintptr_t *arg = call->arg;
	size_t misalignment;

	switch (call->number) {
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return protect(call);
	case SYS_madvise:
		return advise(call);
	case SYS_mmap:
		if (arg[3] & MAP_FIXED)
			restore(arg[0], arg[1], HP_TO_REMOVE);
		return hp_map_call(call);
	case SYS_munmap:
		restore(arg[0], arg[1], HP_TO_REMOVE);
		break;
	case SYS_mremap:
		before_mremap(arg);
		break;
	case SYS_mlockall:
		hp_plugs_remove();
		break;
	case SYS_shmat:
		/* Without this flag, the place is free, or the call fails. */
		if (arg[2] & SHM_REMAP)
			before_shmat(arg);
		break;
	default:
		/* The calls that lock accept an address that is not page-aligned. */
		misalignment = arg[0] % getauxval(AT_PAGESZ);
		restore(arg[0] - misalignment, arg[1] + misalignment, HP_TO_CHANGE);
	}
	return hp_call_pass(call);
}
