#include "hugepagectl/attach/common/swap.h"

bool swap_finds_patch(const struct hp_source *source, struct hp_span span)
{
	for (uintptr_t at = hp_round_down(span.start, HP_HUGE_SIZE); at < span.end;
	     at += HP_HUGE_SIZE)
		if (hp_source_is_patched(source, hp_span_common(span, hp_span_page(at))))
			return true;
	return false;
}

enum hp_reason swap_map(struct injector *injector, struct hp_span span, struct map_request request)
{
	long addr = request.remote_fd < 0 ?
			    request.remote_fd :
			    inject(injector, mmap, span.start, hp_span_len(span), request.prot,
				   request.flags | MAP_FIXED, request.remote_fd, request.offset);

	return addr < 0 ? hp_reason_of(addr, HP_REFUSED) : HP_OK;
}

enum hp_reason swap_map_part(struct injector *injector, const struct hp_source *source,
			     struct hp_part part, long remote_fd)
{
	return swap_map(injector, part.span,
			(struct map_request){ remote_fd, part.offset, hp_source_prot(source, part),
					      MAP_PRIVATE });
}

/* msync() with MS_INVALIDATE changes nothing, and fails with EBUSY on locked memory. */
void swap_keep_lock(struct injector *injector, const struct loaded *loaded, struct hp_span span)
{
	if (injector->has_locked_memory &&
	    inject_if_allowed(injector, msync, loaded->on_file.span.start, 1, MS_INVALIDATE) ==
		    -EBUSY)
		inject_if_allowed(injector, mlock, span.start, hp_span_len(span));
}
