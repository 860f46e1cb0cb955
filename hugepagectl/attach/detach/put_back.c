/*
 * Pages go back only if they equal the file. All their bytes are compared while the process runs.
 * In the pause it is enough that the mapping is the same, and that no page of it was written to.
 */
#include "hugepagectl/attach/detach/put_back.h"

#include "hugepagectl/util/cli.h"

/* The pages of one mapping that are going to be replaced. */
struct swapping {
	struct put_back *back;
	struct hp_source source;
	struct hp_mapping seen; /* its path is not valid */
	struct hp_part part;	/* the new mapping, with its offset in the descriptor */
	size_t bytes;
};

static bool take_first(const struct hp_mapping *mapping, void *first)
{
	*(struct hp_mapping *)first = *mapping;
	return false;
}

static bool is_as_seen(const struct swapping *swapping, struct hp_span span)
{
	const struct hp_mapping *seen = &swapping->seen;
	struct hp_mapping now = { 0 };

	hp_mappings_visit(swapping->back->peer->other.maps, span.start, take_first, &now);
	return now.span.start <= span.start && span.end <= now.span.end && now.is_private &&
	       now.prot == seen->prot && now.inode == seen->inode && now.device == seen->device &&
	       (!now.inode || now.span.start - now.offset == seen->span.start - seen->offset);
}

static enum hp_reason swap(struct swapping *swapping, struct injector *injector,
			   struct hp_span step, long lent)
{
	struct hp_part part = hp_part_clip(swapping->part, step);
	struct piece piece = { lent, part.offset,
			       part.prot |
				       (part.prot & PROT_EXEC ? swapping->source.extra_prot : 0),
			       MAP_PRIVATE };

	if (!is_as_seen(swapping, step))
		return HP_MAPPING_CHANGED;
	if (swap_finds_patch(&swapping->source, step))
		return HP_MODIFIED;
	return swap_map(injector, step, piece);
}

static void swap_step(void *context, struct injector *injector, struct hp_span step, long lent)
{
	struct swapping *swapping = context;
	enum hp_reason reason = swap(swapping, injector, step, lent);

	if (reason) {
		swapping->back->reasons |= HP_REASON_BIT(reason);
		return;
	}
	swapping->bytes += hp_span_len(step);
	swap_keep_lock(injector, swapping->back->loaded, step);
}

/* In a pause, every byte of an anonymous copy is compared again, so its steps are shorter. */
static struct steps find_steps(struct swapping *swapping)
{
	struct hp_span span = swapping->part.span, run = { span.start, span.start };
	size_t max_len = swapping->seen.inode ? MAX_STEP : HP_HUGE_SIZE;
	struct steps steps = { 0 };

	for (uintptr_t at = hp_round_down(span.start, HP_HUGE_SIZE); at < span.end;
	     at += HP_HUGE_SIZE) {
		struct hp_span page = hp_span_common(span, hp_span_page(at));

		if (!hp_source_equals_file(&swapping->source, page)) {
			swapping->back->reasons |= HP_REASON_BIT(
				is_as_seen(swapping, page) ? HP_MODIFIED : HP_MAPPING_CHANGED);
			steps_add(&steps, run, max_len);
			run.start = page.end;
		}
		run.end = page.end;
	}
	steps_add(&steps, run, max_len);
	return steps;
}

static bool can_map(int fd, int prot)
{
	long addr = hp_sys(mmap, 0, 1, prot, MAP_PRIVATE, fd, 0);

	return addr >= 0 && !hp_sys(munmap, addr, 1);
}

static enum refusal replace(struct swapping *swapping, int fd)
{
	struct steps steps = find_steps(swapping);
	struct errand errand = { steps.items, steps.count, fd, swap_step, swapping };
	enum refusal refusal = REFUSAL_NONE;

	if (can_map(fd, swapping->part.prot))
		refusal = errand_run(swapping->back->peer, &errand);
	else
		swapping->back->reasons |= HP_REASON_BIT(HP_REFUSED);
	free(steps.items);
	return refusal;
}

/*
 * A pool page can only be replaced whole, and the two sides of an edge may lie far apart in the
 * file. So a copy on small pages takes its place first, and the bytes are right after every call.
 */
static enum refusal loosen_edge(struct put_back *back, const struct hp_segment *segment,
				uintptr_t at)
{
	const struct hp_mapping *mapping = peer_mapping_at(back->peer, at);
	struct swapping swapping = { .back = back, .part = { hp_span_page(at), 0, segment->prot } };
	enum refusal refusal = REFUSAL_NONE;
	char *bytes;
	int fd;

	if (!mapping || !mapping->inode || !mapping_may_be_moved(mapping) ||
	    mapping->span.end < at + HP_HUGE_SIZE || mapping->prot != segment->prot)
		return refusal;
	swapping.seen = *mapping;
	swapping.source = loaded_source(back->peer, back->loaded, segment);
	bytes = cli_must(malloc(HP_HUGE_SIZE));
	fd = (int)hp_sys(memfd_create, "libhp", HP_MFD_CLOEXEC);
	if (!hp_source_read(&swapping.source, hp_span_page(at), bytes) &&
	    write(fd, bytes, HP_HUGE_SIZE) == (ssize_t)HP_HUGE_SIZE)
		refusal = replace(&swapping, fd);
	hp_sys_close(fd);
	free(bytes);
	return refusal ? refusal : peer_read_mappings(back->peer);
}

/* Under thp an edge stays on the file, but its constants are executable, up to the page's border.
 */
static bool must_go_back(const struct hp_mapping *mapping, const struct hp_segment *segment,
			 struct hp_part part)
{
	if (!hp_span_overlaps(mapping->span, part.span) || !mapping->is_private)
		return false;
	return mapping_may_be_moved(mapping) ||
	       (part.prot != segment->prot && mapping->prot == segment->prot &&
		hp_span_len(hp_span_common(mapping->span, part.span)) == hp_span_len(part.span));
}

static enum refusal put_back_part(struct put_back *back, const struct hp_segment *segment,
				  struct hp_part part)
{
	struct swapping swapping = { .back = back };
	enum refusal refusal = REFUSAL_NONE;

	swapping.source = loaded_source(back->peer, back->loaded, segment);
	/* An errand may read the mappings again, so they are found by address. */
	for (uintptr_t at = part.span.start; at < part.span.end && !refusal;) {
		const struct hp_mapping *mapping = peer_mapping_at(back->peer, at);

		if (!mapping)
			break;
		at = mapping->span.end;
		if (!must_go_back(mapping, segment, part))
			continue;
		swapping.seen = *mapping;
		swapping.part = hp_part_clip(part, mapping->span);
		if (mapping->prot == segment->prot || mapping->prot == part.prot)
			refusal = replace(&swapping, back->loaded->elf.fd);
		else
			back->reasons |= HP_REASON_BIT(HP_MAPPING_CHANGED);
	}
	back->bytes += swapping.bytes;
	return refusal;
}

bool put_back_is_needed(const struct peer *peer, const struct hp_segment *segment)
{
	for (size_t i = 0; i < peer->mappings.count; i++)
		for (size_t j = 0; j < segment->nr_parts; j++)
			if (must_go_back(&peer->mappings.items[i], segment, segment->parts[j]))
				return true;
	return false;
}

enum refusal put_back_segment(struct put_back *back, const struct hp_segment *segment)
{
	enum refusal refusal = REFUSAL_NONE;

	for (size_t i = 1; i < segment->nr_parts && !refusal; i++)
		refusal = loosen_edge(back, segment,
				      hp_round_down(segment->parts[i].span.start, HP_HUGE_SIZE));
	for (size_t i = 0; i < segment->nr_parts && !refusal; i++)
		refusal = put_back_part(back, segment, segment->parts[i]);
	return refusal;
}
