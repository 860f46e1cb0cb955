/* The calls that set something on pages: a protection, a seal, a NUMA policy or a lock. */
#include "preload/call.h"

/*
 * mprotect() stops at the first page that it cannot change, but keeps what it has done by then.
 * Repeating it on a shorter range changes nothing more, so a binary search finds that page.
 */
static void note_partial_protection(struct hp_call call, struct hp_span span)
{
	size_t page_size = getauxval(AT_PAGESZ), works = 0, fails = hp_span_len(span);
	int saved_errno = errno;

	while (fails - works > page_size) {
		call.arg[1] = hp_round_down(works + (fails - works) / 2, page_size);
		if (hp_call_pass(&call))
			fails = call.arg[1];
		else
			works = call.arg[1];
	}
	span.end = span.start + works;
	hp_ranges_note_protection(span, (int)call.arg[2]);
	errno = saved_errno;
}

long hp_on_mprotect(struct hp_call *call)
{
	struct hp_span span = hp_remapped(call->arg[0], call->arg[1]);
	int prot = (int)call->arg[2];
	long result;

	if (!hp_span_len(span)) {
		result = hp_call_pass(call);
		/* A remap that has begun meanwhile may undo the call, and lose a patch. */
		span = hp_remapped(call->arg[0], call->arg[1]);
		if (!hp_span_len(span))
			return result;
	}
	if (call->number == SYS_pkey_mprotect)
		hp_restore_all(span);
	hp_restore_for_protect(span, prot);
	result = hp_call_pass(call);
	if (!result)
		hp_ranges_note_protection(span, prot);
	else if (errno == ENOMEM || errno == EPERM || errno == EACCES)
		note_partial_protection(*call, span);
	return result;
}

/* Sealed pages could never leave the pool again. */
long hp_on_mseal(struct hp_call *call)
{
	hp_restore_all(hp_remapped(call->arg[0], call->arg[1]));
	return hp_call_pass(call);
}

long hp_on_mbind(struct hp_call *call)
{
	hp_restore_ends(hp_remapped(call->arg[0], call->arg[1]));
	return hp_call_pass(call);
}

/*
 * An mlock() that fails at an unmapped or unreadable page keeps the locks that it has set by then.
 * The kernel can tell which those are, but only for small pages, so the span has to leave the pool.
 * A call that was over RLIMIT_MEMLOCK has locked nothing, and then the huge pages stay.
 */
static void note_partial_lock(const struct hp_call *call, struct hp_span span)
{
	size_t page_size = getauxval(AT_PAGESZ);
	int saved_errno = errno;
	struct hp_range range;

	if (errno != ENOMEM || !hp_sys(msync, span.start, hp_span_len(span), MS_INVALIDATE))
		return;
	hp_restore_all(span);
	hp_call_pass(call);
	hp_ranges_foreach(range, span)
		for (uintptr_t at = range.span.start; at < range.span.end; at += page_size)
			hp_ranges_note_flag((struct hp_span){ at, at + page_size }, HP_LOCKED,
					    hp_sys_is_locked(at, page_size));
	errno = saved_errno;
}

/*
 * The kernel ignores a lock on pool pages, which never leave memory. So they can stay, and the
 * table keeps the lock for the small pages that may take their place.
 */
static long pass_lock(const struct hp_call *call, struct hp_span span, bool locks)
{
	unsigned int sequence;
	long result;

	do {
		sequence = hp_restore_sequence();
		result = hp_call_pass(call);
		if (!result)
			hp_ranges_note_flag(span, HP_LOCKED, locks);
	} while (!result && hp_restore_has_raced(sequence));
	return result;
}

long hp_on_mlock(struct hp_call *call)
{
	struct hp_span span = { call->arg[0], call->arg[0] + call->arg[1] };
	long result;

	if (!hp_span_len(span) || !hp_ranges_touch(span))
		return hp_call_pass(call);
	/* Unlike mprotect(), these calls accept an address that is not page-aligned. */
	span = hp_span_exterior(span, getauxval(AT_PAGESZ));
	hp_restore_await_remap(span);
	result = pass_lock(call, span, call->number != SYS_munlock);
	if (result)
		note_partial_lock(call, span);
	return result;
}

long hp_on_mlockall(struct hp_call *call)
{
	bool locks = call->number == SYS_mlockall;

	if (locks && !(call->arg[0] & MCL_CURRENT))
		return hp_call_pass(call);
	return pass_lock(call, HP_EVERYWHERE, locks);
}
