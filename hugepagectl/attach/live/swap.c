#include "hugepagectl/attach/live/swap.h"

#include "hugepagectl/util/cli.h"

void steps_add(struct steps *steps, struct hp_span span, size_t max_len)
{
	while (hp_span_len(span)) {
		uintptr_t end = hp_round_down(span.start, HP_HUGE_SIZE) + max_len;
		struct hp_span step = hp_span_common(span, (struct hp_span){ 0, end });

		*cli_append(steps->items, steps->count) = step;
		span.start = step.end;
	}
}

bool swap_finds_patch(const struct hp_source *source, struct hp_span span)
{
	for (uintptr_t at = hp_round_down(span.start, HP_HUGE_SIZE); at < span.end;
	     at += HP_HUGE_SIZE)
		if (hp_source_is_patched(source, hp_span_common(span, hp_span_page(at))))
			return true;
	return false;
}

enum hp_reason swap_map(struct injector *injector, struct hp_span span, struct piece piece)
{
	long addr = piece.lent < 0 ?
			    piece.lent :
			    inject(injector, mmap, span.start, hp_span_len(span), piece.prot,
				   piece.flags | MAP_FIXED, piece.lent, piece.offset);

	return addr < 0 ? hp_reason_of(addr, HP_REFUSED) : HP_OK;
}

/* As in hp_sys_is_locked(), msync() does nothing but tell. */
void swap_keep_lock(struct injector *injector, const struct loaded *loaded, struct hp_span span)
{
	if (injector->has_locked_memory &&
	    inject_if_allowed(injector, msync, loaded->on_file.span.start, 1, MS_INVALIDATE) ==
		    -EBUSY)
		inject_if_allowed(injector, mlock, span.start, hp_span_len(span));
}
