#include "hugepagectl/attach/detach/detach.h"

#include <libgen.h>
#include <string.h>

#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/proc/usage.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/store.h"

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

/* Lists what has to go back to the file, as of remote->mappings. Whether there is any. */
static bool list_moved(struct swaps *swaps)
{
	const struct hp_segment *segment = swaps->source->segment;

	swaps->count = 0;
	for (const struct hp_part *part = segment->parts; part < segment->parts + segment->nr_parts;
	     part++) {
		const struct hp_mapping *mapping;

		for (uintptr_t at = part->span.start;
		     at < part->span.end &&
		     (mapping = mappings_at(&swaps->remote->mappings, at));) {
			struct swap swap = { hp_span_page(hp_round_down(at, HP_HUGE_SIZE)),
					     *mapping, .fd = SWAP_FILE };

			swap.span = hp_span_common(swap.span,
						   hp_span_common(mapping->span, part->span));
			if (mapping->prot != segment->prot && mapping->prot != part->prot)
				swap.reason = HP_MAPPING_CHANGED;
			if (must_go_back(mapping, segment, *part))
				*cli_append(swaps->items, swaps->count) = swap;
			at = swap.span.end;
		}
	}
	return swaps->count;
}

/* Maps @fd, or the file, over those of @swaps that have the file's bytes. */
static enum refusal replace(const struct swaps *swaps, int fd, struct change *sum)
{
	bool can_map = swap_can_map(fd, swaps->source->segment->prot);
	enum refusal refusal;

	for (struct swap *each = swaps->items; each < swaps->items + swaps->count; each++)
		if (!each->reason)
			each->reason = can_map ? swap_verify(swaps, each) : HP_REFUSED;
	refusal = swaps_run(swaps);
	for (const struct swap *each = swaps->items; each < swaps->items + swaps->count; each++) {
		sum->outcome.reasons |= each->reason ? HP_REASON_BIT(each->reason) : 0;
		sum->returned_bytes +=
			swap_is_done(each) && each->fd == SWAP_FILE ? hp_span_len(each->span) : 0;
	}
	return refusal;
}

/*
 * A pool page can only be replaced whole, and the two sides of an edge may lie far apart in the
 * file. So a copy on small pages takes its place first, and the bytes are right after every call.
 */
static enum refusal copy_edge_to_small_pages(struct swaps swaps, uintptr_t at, struct change *sum)
{
	const struct hp_mapping *mapping = mappings_at(&swaps.remote->mappings, at);
	enum refusal refusal = REFUSAL_NONE;
	char *bytes;
	int fd;

	if (!mapping || !mapping->inode || !mapping_may_be_moved(mapping) ||
	    mapping->span.end < at + HP_HUGE_SIZE || mapping->prot != swaps.source->segment->prot)
		return refusal;
	bytes = cli_must(malloc(HP_HUGE_SIZE));
	fd = (int)hp_sys(memfd_create, "libhp", HP_MFD_CLOEXEC);
	swaps.items = &(struct swap){ hp_span_page(at), *mapping, fd, .flags = MAP_PRIVATE };
	swaps.count = 1;
	if (!hp_source_read(swaps.source, hp_span_page(at), bytes) &&
	    write(fd, bytes, HP_HUGE_SIZE) == (ssize_t)HP_HUGE_SIZE)
		refusal = replace(&swaps, fd, sum);
	hp_sys_close(fd);
	free(bytes);
	return refusal ? refusal : remote_read_mappings(swaps.remote);
}

static enum refusal put_back(struct swaps *swaps, struct change *sum)
{
	const struct hp_segment *segment = swaps->source->segment;
	enum refusal refusal;

	if (loaded_is_locked(swaps->remote, swaps->loaded)) {
		sum->outcome.reasons |= HP_REASON_BIT(HP_FILE_LOCKED);
		return REFUSAL_NONE;
	}
	refusal = swaps_check_process(swaps->remote);
	for (size_t i = 1; i < segment->nr_parts && !refusal; i++)
		refusal = copy_edge_to_small_pages(
			*swaps, hp_round_down(segment->parts[i].span.start, HP_HUGE_SIZE), sum);
	return refusal || !list_moved(swaps) ? refusal : replace(swaps, swaps->loaded->elf.fd, sum);
}

static enum refusal detach_object(struct changes *changes, const struct loaded *loaded)
{
	struct remote *remote = &changes->remote;
	enum refusal refusal = REFUSAL_NONE;
	struct hp_segment segment;
	struct hp_source source;
	struct swaps swaps = { remote, loaded, .source = &source };
	struct change sum = { 0 }, *change;

	for (size_t i = 0; i < loaded->object.nr_phdr && !refusal; i++) {
		hp_reasons before = sum.outcome.reasons;

		if (!hp_segment_describe(&loaded->object, i, true, &segment) ||
		    segment.kind == HP_DATA)
			continue;
		source = loaded_source(remote, loaded, &segment);
		refusal = list_moved(&swaps) ? put_back(&swaps, &sum) : REFUSAL_NONE;
		/* The process may unload it meanwhile. Our checks then fail, but nothing is left to
		 * do. */
		if (sum.outcome.reasons != before && !remote_read_mappings(remote) &&
		    !(list_moved(&swaps) && loaded_is_mapped(remote, loaded)))
			sum.outcome.reasons = before;
	}
	if (sum.returned_bytes || sum.outcome.reasons) {
		change = changes_add(changes, loaded->path);
		change->returned_bytes = sum.returned_bytes;
		change->outcome.reasons = sum.outcome.reasons;
	}
	free(swaps.items);
	return refusal;
}

/* This also finds the code of a file that we could not open. */
static void note_what_stays(struct changes *changes, const struct objects *objects,
			    const struct hp_file_usage *file, enum refusal refusal)
{
	size_t moved = file->bytes_on[HP_POOL] + file->bytes_on[HP_SHM] + file->bytes_on[HP_COPY];
	enum hp_reason reason = HP_FILE_CHANGED;
	struct change *change = changes->items;

	if (!moved)
		return;
	while (change < changes->items + changes->count && strcmp(change->path, file->path) != 0)
		change++;
	if (change == changes->items + changes->count)
		change = changes_add(changes, file->path);
	for (size_t i = 0; i < objects->count; i++)
		if (!objects->items[i].reason && strcmp(objects->items[i].path, file->path) == 0)
			reason = HP_MAPPING_CHANGED;
	change->outcome.huge_bytes = moved;
	if (!change->outcome.reasons && !refusal)
		change->outcome.reasons = HP_REASON_BIT(reason);
}

/* Returns the bytes freed. An image stays if a process maps it, or it is for all users. */
static size_t drop_image(const struct remote *remote, const struct hp_mapping *image)
{
	char *copy = cli_must(strdup(image->path));
	const char *name = hp_string_base_name(image->path);
	int dir = process_find_path(remote->pid, dirname(copy));
	struct stat st;
	bool is_dropped = dir >= 0 && hp_cache_backend(dir) != HP_SMALL &&
			  !strstr(image->path, "/" HP_CACHE_FOR_ALL "/") &&
			  !fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) &&
			  st.st_ino == image->inode && hp_store_evict(hp_store_of(dir), name);

	hp_sys_close(dir);
	free(copy);
	return is_dropped ? st.st_size : 0;
}

enum refusal detach_process(struct changes *changes, const struct change_request *request)
{
	struct remote *remote = &changes->remote;
	enum refusal refusal = REFUSAL_NONE;
	struct mappings before;
	struct objects objects;
	struct hp_usage usage;

	(void)request;
	mappings_read(remote->pid, &before);
	objects_find(remote, &objects);
	for (size_t i = 0; i < objects.count && !refusal; i++)
		refusal = detach_object(changes, &objects.items[i]);
	for (size_t i = 0; remote->nr_pauses && i < before.count; i++)
		if (mapping_is_image(&before.items[i]))
			changes->freed_bytes += drop_image(remote, &before.items[i]);
	hp_usage_read(remote->pid, &usage);
	for (size_t i = 0; i < usage.nr_files; i++)
		note_what_stays(changes, &objects, &usage.files[i], refusal);
	hp_usage_free(&usage);
	mappings_free(&before);
	objects_free(&objects);
	return refusal;
}
