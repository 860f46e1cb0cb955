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

static bool is_unchanged(const struct swapping *swapping, struct hp_span span)
{
	struct hp_mapping now = swap_mapping_now(swapping->back->remote, span.start);

	return swap_is_same(&now, &swapping->seen, span);
}

static enum hp_reason swap(struct swapping *swapping, struct injector *injector,
			   struct hp_span chunk, long remote_fd)
{
	if (!is_unchanged(swapping, chunk))
		return HP_MAPPING_CHANGED;
	if (swap_finds_patch(&swapping->source, chunk))
		return HP_MODIFIED;
	return swap_map_part(injector, &swapping->source, hp_part_clip(swapping->part, chunk),
			     remote_fd);
}

static void swap_chunk(void *context, struct injector *injector, struct hp_span chunk,
		       long remote_fd)
{
	struct swapping *swapping = context;
	enum hp_reason reason = swap(swapping, injector, chunk, remote_fd);

	if (reason) {
		swapping->back->reasons |= HP_REASON_BIT(reason);
		return;
	}
	swapping->bytes += hp_span_len(chunk);
	swap_keep_lock(injector, swapping->back->loaded, chunk);
}

/* In a pause, every byte of an anonymous copy is compared again, so its chunks are smaller. */
static struct chunks find_chunks(struct swapping *swapping)
{
	struct hp_span span = swapping->part.span, run = { span.start, span.start };
	size_t max_len = swapping->seen.inode ? MAX_CHUNK_SIZE : HP_HUGE_SIZE;
	struct chunks chunks = { 0 };

	for (uintptr_t at = hp_round_down(span.start, HP_HUGE_SIZE); at < span.end;
	     at += HP_HUGE_SIZE) {
		struct hp_span page = hp_span_common(span, hp_span_page(at));

		if (!hp_source_equals_file(&swapping->source, page)) {
			swapping->back->reasons |= HP_REASON_BIT(
				is_unchanged(swapping, page) ? HP_MODIFIED : HP_MAPPING_CHANGED);
			chunks_add(&chunks, run, max_len);
			run.start = page.end;
		}
		run.end = page.end;
	}
	chunks_add(&chunks, run, max_len);
	return chunks;
}

static enum refusal replace(struct swapping *swapping, int fd)
{
	struct chunks chunks = find_chunks(swapping);
	struct chunk_work work = { chunks, fd, swap_chunk, swapping };
	enum refusal refusal = REFUSAL_NONE;

	if (swap_can_map(fd, swapping->part.prot))
		refusal = chunks_run(swapping->back->remote, &work);
	else
		swapping->back->reasons |= HP_REASON_BIT(HP_REFUSED);
	free(chunks.items);
	return refusal;
}

/*
 * A pool page can only be replaced whole, and the two sides of an edge may lie far apart in the
 * file. So a copy on small pages takes its place first, and the bytes are right after every call.
 */
static enum refusal copy_edge_to_small_pages(struct put_back *back,
					     const struct hp_segment *segment, uintptr_t at)
{
	const struct hp_mapping *mapping = mappings_at(&back->remote->mappings, at);
	struct swapping swapping = { .back = back, .part = { hp_span_page(at), 0, segment->prot } };
	enum refusal refusal = REFUSAL_NONE;
	char *bytes;
	int fd;

	if (!mapping || !mapping->inode || !mapping_may_be_moved(mapping) ||
	    mapping->span.end < at + HP_HUGE_SIZE || mapping->prot != segment->prot)
		return refusal;
	swapping.seen = *mapping;
	swapping.source = loaded_source(back->remote, back->loaded, segment);
	bytes = cli_must(malloc(HP_HUGE_SIZE));
	fd = (int)hp_sys(memfd_create, "libhp", HP_MFD_CLOEXEC);
	if (!hp_source_read(&swapping.source, hp_span_page(at), bytes) &&
	    write(fd, bytes, HP_HUGE_SIZE) == (ssize_t)HP_HUGE_SIZE)
		refusal = replace(&swapping, fd);
	hp_sys_close(fd);
	free(bytes);
	return refusal ? refusal : remote_read_mappings(back->remote);
}

/* Under thp an edge stays on the file, but the constants in its huge page are executable. */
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

	swapping.source = loaded_source(back->remote, back->loaded, segment);
	/* chunks_run() may read the mappings again, so they are found by address. */
	for (uintptr_t at = part.span.start; at < part.span.end && !refusal;) {
		const struct hp_mapping *mapping = mappings_at(&back->remote->mappings, at);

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

bool put_back_is_needed(const struct remote *remote, const struct hp_segment *segment)
{
	const struct mappings *all = &remote->mappings;

	for (const struct hp_part *part = segment->parts; part < segment->parts + segment->nr_parts;
	     part++)
		for (size_t i = mappings_from(&remote->mappings, part->span.start);
		     i < all->count && all->items[i].span.start < part->span.end; i++)
			if (must_go_back(&all->items[i], segment, *part))
				return true;
	return false;
}

enum refusal put_back_segment(struct put_back *back, const struct hp_segment *segment)
{
	enum refusal refusal = REFUSAL_NONE;

	for (size_t i = 1; i < segment->nr_parts && !refusal; i++)
		refusal = copy_edge_to_small_pages(
			back, segment, hp_round_down(segment->parts[i].span.start, HP_HUGE_SIZE));
	for (size_t i = 0; i < segment->nr_parts && !refusal; i++)
		refusal = put_back_part(back, segment, segment->parts[i]);
	return refusal;
}
