#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/attach/remote/descriptor.h"

static bool take_first(const struct hp_mapping *mapping, void *first)
{
	*(struct hp_mapping *)first = *mapping;
	return false;
}

struct hp_mapping swap_mapping_now(const struct remote *remote, uintptr_t addr)
{
	struct hp_mapping now = { 0 };

	hp_mappings_visit(remote->other.maps, addr, take_first, &now);
	return now;
}

bool swap_is_same(const struct hp_mapping *now, const struct hp_mapping *seen, struct hp_span span)
{
	return now->span.start <= span.start && span.end <= now->span.end && now->is_private &&
	       now->prot == seen->prot && now->inode == seen->inode &&
	       now->device == seen->device &&
	       (!now->inode || now->span.start - now->offset == seen->span.start - seen->offset);
}

bool swap_can_map(int fd, int prot)
{
	long addr = hp_sys(mmap, 0, HP_HUGE_SIZE, prot, MAP_PRIVATE | MAP_NORESERVE, fd, 0);

	return addr >= 0 && !hp_sys(munmap, addr, HP_HUGE_SIZE);
}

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

void swap_fill_holes(struct injector *injector, const struct hp_source *source, struct hp_span span)
{
	for (size_t i = 0; i < source->segment->nr_parts; i++) {
		struct hp_part part = hp_part_clip(source->segment->parts[i], span);
		long remote_fd;

		if (!hp_source_is_hole(source, part.span))
			continue;
		remote_fd = descriptor_pass(injector, source->file.fd);
		swap_map_part(injector, source, part, remote_fd);
		if (remote_fd >= 0)
			inject(injector, close, remote_fd);
	}
}

/* msync() with MS_INVALIDATE changes nothing, and fails with EBUSY on locked memory. */
void swap_keep_lock(struct injector *injector, const struct loaded *loaded, struct hp_span span)
{
	if (injector->has_locked_memory &&
	    inject_if_allowed(injector, msync, loaded->on_file.span.start, 1, MS_INVALIDATE) ==
		    -EBUSY)
		inject_if_allowed(injector, mlock, span.start, hp_span_len(span));
}
