/* The hook on madvise(). Some advice is only a hint, and some discards the pages' content. */
#include "libhp/undo/discard.h"
#include "preload/call.h"

static long fail(int error)
{
	errno = error;
	return -1;
}

static long pass_for(struct hp_call call, struct hp_span span)
{
	call.arg[0] = span.start;
	call.arg[1] = hp_span_len(span);
	return hp_call_pass(&call);
}

/* Like the kernel: works in address order, stops at an error, and reports unmapped pages last. */
static long discard(const struct hp_call *call, struct hp_span rest, int advice)
{
	int error = errno;
	long result = 0;

	/* With no length, the call only tells whether this kernel knows the advice. */
	if (advice != MADV_DONTNEED && pass_for(*call, (struct hp_span){ rest.start, rest.start }))
		return -1;
	hp_restore_all(rest);
	while (hp_span_len(rest)) {
		struct hp_span first = rest;
		long err = hp_discard_first(&first, advice);

		if (err == HP_FOR_KERNEL)
			err = pass_for(*call, first) ? -errno : 0;
		if (err && err != -ENOMEM)
			return fail((int)-err);
		if (err) {
			error = ENOMEM;
			result = -1;
		}
		rest.start = first.end;
	}
	errno = error;
	return result;
}

static void note_advice(struct hp_span span, int advice)
{
	if (advice == MADV_DONTFORK || advice == MADV_DOFORK)
		hp_ranges_note_flag(span, HP_DONTFORK, advice == MADV_DONTFORK);
	if (advice == MADV_DONTDUMP || advice == MADV_DODUMP)
		hp_ranges_note_flag(span, HP_DONTDUMP, advice == MADV_DONTDUMP);
}

long hp_on_madvise(struct hp_call *call)
{
	struct hp_span span = hp_remapped(call->arg[0], call->arg[1]);
	int advice = (int)call->arg[2];
	long result;

	if (!hp_span_len(span))
		return hp_call_pass(call);
	if (hp_advice_discards(advice))
		return discard(call, span, advice);
	if (advice == MADV_HUGEPAGE)
		hp_restore_ends(span);
	else if (advice != MADV_NORMAL && advice != MADV_WILLNEED && advice != MADV_POPULATE_READ)
		hp_restore_all(span);
	result = hp_call_pass(call);
	/* ENOMEM means that some pages are unmapped. The kernel has still advised the others. */
	if (!result || errno == ENOMEM)
		note_advice(span, advice);
	return result;
}
