#include "hugepagectl/attach/attach.h"

#include <sched.h>
#include <sys/uio.h>

#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/attach/owner.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"
#include "libhp/memory/shm.h"
#include "libhp/memory/thp.h"
#include "libhp/remap/backend.h"

/* The work on one segment. */
struct attachment {
	struct hp_move move; /* first, so that run_backend() finds the rest */
	struct remote *remote;
	const struct loaded *loaded;
	struct mappings *smaps;	  /* of the process; read at the first need, which takes long */
	struct hp_extents wanted; /* the pages that no backend has taken yet */
	enum refusal refusal;
};

static void note_done(struct attachment *attachment, struct hp_span span)
{
	attachment->move.outcome.huge_bytes += hp_span_len(span);
	hp_extents_cut(&attachment->move.segment.pages, span);
	hp_extents_cut(&attachment->wanted, span);
}

/*
 * This stops nothing, and changes no mapping. If something else is mapped there by now, it keeps
 * its bytes all the same.
 *
 * process_madvise() needs CAP_SYS_NICE. But the page cache is shared, so collapsing our own
 * mapping of the file does the same. The process gets the huge page at its next fault there.
 */
static enum hp_reason collapse(const struct attachment *attachment, uintptr_t page)
{
	const struct hp_source *source = &attachment->move.source;
	const struct hp_part *part = source->segment->parts;
	struct iovec range = { (void *)page, HP_HUGE_SIZE };
	enum hp_reason reason;

	if (hp_sys(process_madvise, attachment->remote->pidfd, &range, 1, MADV_COLLAPSE) >= 0)
		return HP_OK;
	while (!hp_span_has(part->span, page))
		part++;
	reason = hp_thp_collapse_file(source->file.fd,
				      hp_part_clip(*part, hp_span_page(page)).offset, HP_HUGE_SIZE,
				      part->prot);
	if (!reason)
		remote_read(attachment->remote, page, &(char){ 0 }, 1);
	return reason;
}

/* An edge would have to become executable first, which cannot be done from outside. */
static enum hp_reason attach_thp(struct attachment *attachment)
{
	struct hp_move *move = &attachment->move;
	struct hp_span whole = hp_span_interior(move->segment.bytes);
	struct hp_extents pages = attachment->wanted;
	enum hp_reason reason = HP_OK;
	int nr_failures = 0;

	hp_extents_foreach_page(page, &pages) {
		enum hp_reason failure;

		if (!hp_span_has(whole, page) || nr_failures == HP_MAX_FAILURES_IN_A_ROW)
			continue;
		failure = collapse(attachment, page);
		nr_failures = failure ? nr_failures + 1 : 0;
		reason = failure ? failure : reason;
		if (!failure)
			note_done(attachment, hp_span_page(page));
	}
	return reason || !attachment->wanted.count ? reason : HP_NO_WHOLE_PAGE;
}

/* A copy would gain nothing. smaps tells which pages are huge only if all of a mapping are. */
static void leave_huge_pages(struct attachment *attachment)
{
	struct mappings *all = attachment->smaps;

	if (!all->items)
		mappings_read_huge(attachment->remote->pid, all);
	for (const struct hp_mapping *each = all->items; each < all->items + all->count; each++)
		if (each->huge_bytes &&
		    each->huge_bytes == hp_span_len(hp_span_interior(each->span)))
			hp_extents_cut(&attachment->wanted, hp_span_interior(each->span));
}

/*
 * The runtime's own code fills the image in our process, while the other one runs. The image has
 * all movable pages, as the runtime's would, so that both can share it. The pages are checked
 * before, so that no memory is spent if all must stay.
 */
static enum hp_reason attach_image(struct attachment *attachment)
{
	struct hp_move *move = &attachment->move;
	struct swaps swaps = { attachment->remote, attachment->loaded, .source = &move->source };
	enum hp_reason last = HP_OK, reason = HP_OK;
	int image = -1;

	hp_extents_foreach_page(page, &attachment->wanted) {
		struct swap swap = { hp_span_page(page), .flags = hp_image_flags(move->backend),
				     .advice = move->backend == HP_POOL ? MADV_DONTDUMP : 0 };

		swap.reason = swap_verify(&swaps, &swap);
		last = swap.reason ? swap.reason : last;
		if (!swap.reason && !hp_span_has(move->segment.kept, page))
			*cli_append(swaps.items, swaps.count) = swap;
	}
	if (swaps.count)
		image = owner_obtain_image(attachment->remote, move, &reason);
	for (size_t i = 0; i < swaps.count; i++) {
		swaps.items[i].fd = image;
		swaps.items[i].offset = hp_move_image_offset(move, swaps.items[i].span.start);
		swaps.items[i].reason = image < 0 ? reason : HP_OK;
	}
	attachment->refusal = swaps_run(&swaps);
	for (size_t i = 0; i < swaps.count; i++) {
		last = swaps.items[i].reason ? swaps.items[i].reason : last;
		if (swap_is_done(&swaps.items[i]))
			note_done(attachment, swaps.items[i].span);
	}
	hp_sys_close(image);
	free(swaps.items);
	return last;
}

enum hp_reason attach_check_switches(const struct remote *remote, enum hp_backend backend)
{
	struct proc_status status;

	if (backend == HP_POOL)
		return HP_OK;
	proc_status_read(remote->pid, remote->thread, &status);
	if (proc_status_number(&status, "THP_enabled") == 0)
		return HP_THP_DISABLED;
	return backend == HP_SHM ? hp_shm_check(false) : hp_thp_check();
}

static enum hp_reason run_backend(struct hp_move *move)
{
	struct attachment *attachment = (struct attachment *)move;
	enum hp_reason reason = attach_check_switches(attachment->remote, move->backend);

	if (reason || move->backend == HP_THP)
		return reason ? reason : attach_thp(attachment);
	if (move->backend == HP_SHM)
		leave_huge_pages(attachment);
	if (!attachment->refusal && attachment->wanted.count)
		attachment->refusal = swaps_check_process(attachment->remote);
	return attachment->refusal ? HP_OK : attach_image(attachment);
}

/* An earlier `attach`, or the runtime, may have taken some of the pages. Whether any is left. */
static bool find_on_file(struct attachment *attachment)
{
	struct hp_move *move = &attachment->move;

	attachment->wanted = move->segment.pages;
	hp_extents_foreach_page(page, &move->segment.pages) {
		const struct hp_mapping *mapping = mappings_at(&attachment->remote->mappings, page);

		if (!mapping || !mapping_may_be_moved(mapping))
			continue;
		hp_extents_cut(&attachment->wanted, hp_span_page(page));
		hp_move_note(move, HP_ALREADY);
		move->outcome.backend =
			mapping->inode ? hp_cache_origin(mapping->path).backend : HP_COPY;
		move->outcome.shared = mapping_is_image(mapping);
	}
	return attachment->wanted.count;
}

/* Nothing is said of a segment that the user did not ask for, or that has no huge page. */
static enum refusal attach_segment(struct changes *changes, const struct hp_settings *settings,
				   struct mappings *smaps, const struct loaded *loaded,
				   size_t index)
{
	struct attachment attachment = { .move.settings = settings,
					 .remote = &changes->remote,
					 .loaded = loaded,
					 .smaps = smaps };
	struct hp_move *move = &attachment.move;
	struct hp_segment segment;
	struct change *change;

	if (!loaded_start_move(&changes->remote, loaded, index, &segment, move))
		return REFUSAL_NONE;
	if (!loaded->is_ready)
		hp_move_note(move, HP_MAPPING_CHANGED);
	else if (find_on_file(&attachment))
		hp_move_try_backends(move, run_backend);
	/* attach_thp() gives this reason for the edges too, so that the next backend is tried. */
	if (hp_span_len(hp_span_interior(segment.bytes)))
		move->outcome.reasons &= ~HP_REASON_BIT(HP_NO_WHOLE_PAGE);
	change = changes_add(changes, loaded->path);
	change->kind = segment.kind;
	change->size = hp_span_len(segment.bytes);
	change->pages = hp_extents_hull(&segment.pages);
	change->outcome = move->outcome;
	return attachment.refusal;
}

enum refusal attach_process(struct changes *changes, const struct change_request *request)
{
	struct remote *remote = &changes->remote;
	enum refusal refusal = REFUSAL_NONE;
	struct mappings smaps = { 0 };
	struct objects objects;
	cpu_set_t cpus;

	/* The image of a node is filled from a CPU of that node. */
	if (request->settings.image_per_node &&
	    !sched_getaffinity(remote->thread, sizeof(cpus), &cpus))
		sched_setaffinity(0, sizeof(cpus), &cpus);
	objects_find(remote, &objects);
	for (const struct loaded *each = objects.items;
	     each < objects.items + objects.count && !refusal; each++) {
		struct change *change = each->reason ? changes_add(changes, each->path) : NULL;

		for (size_t i = 0; !refusal && i < each->object.nr_phdr; i++)
			refusal = attach_segment(changes, &request->settings, &smaps, each, i);
		if (change) {
			change->size = each->code_bytes;
			change->outcome.reasons = HP_REASON_BIT(each->reason);
		}
	}
	objects_free(&objects);
	mappings_free(&smaps);
	mappings_free(&remote->mappings);
	if (changes->count)
		mappings_read_huge(remote->pid, &remote->mappings);
	for (struct change *each = changes->items; each < changes->items + changes->count; each++)
		each->outcome.huge_bytes = mappings_huge_bytes(&remote->mappings, each->pages);
	return refusal || !process_has_ended(remote->pid) ? refusal : REFUSAL_GONE;
}
