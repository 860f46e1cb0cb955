/*
 * A private copy on anonymous huge pages. In one pause the process maps room for it. We fill that
 * while it runs, and in a second pause it moves the copy into place.
 */
#include "hugepagectl/attach/attach.h"
#include "hugepagectl/cli/cli.h"
#include "libhp/remap/thp.h"

#define PAGEMAP_PRESENT ((uint64_t)1 << 63)

struct copying {
	struct attachment *attachment;
	uintptr_t room; /* 0 without any */
	enum hp_reason reason;
};

static void unmap(struct injector *injector, uintptr_t start, uintptr_t end)
{
	if (start < end)
		inject(injector, munmap, start, end - start);
}

/* A child that is forked meanwhile would keep the room for ever. */
static void make_room(void *context, struct injector *injector, struct hp_span step, long lent)
{
	struct copying *copying = context;
	size_t len = hp_span_len(step);
	long wide = inject(injector, mmap, 0, len + HP_HUGE_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)lent;
	if (wide < 0) {
		copying->reason = HP_REFUSED;
		return;
	}
	copying->room = hp_round_up(wide, HP_HUGE_SIZE);
	unmap(injector, wide, copying->room);
	unmap(injector, copying->room + len, wide + len + HP_HUGE_SIZE);
	if (inject_if_allowed(injector, madvise, copying->room, len, MADV_HUGEPAGE) ||
	    inject_if_allowed(injector, madvise, copying->room, len, MADV_DONTFORK))
		copying->reason = HP_THP_UNSUPPORTED;
}

/* Only a huge page makes the far end present when the near end is written. */
static bool fault_in_huge(const struct peer *peer, uintptr_t page)
{
	uint64_t entry = 0;
	off_t far_end = (off_t)(((page + HP_HUGE_SIZE) / getpagesize() - 1) * sizeof(entry));

	return peer_write(peer, page, "", 1) &&
	       pread(peer->pagemap, &entry, sizeof(entry), far_end) > 0 && entry & PAGEMAP_PRESENT;
}

static enum hp_reason fill(const struct copying *copying, struct hp_span step)
{
	const struct attachment *attachment = copying->attachment;
	char *bytes = cli_must(malloc(HP_HUGE_SIZE));
	enum hp_reason reason = HP_OK;

	for (size_t done = 0; done < hp_span_len(step) && !reason; done += HP_HUGE_SIZE) {
		if (!fault_in_huge(attachment->peer, copying->room + done))
			reason = HP_THP_SHORT;
		else if (hp_source_read(&attachment->job.source, hp_span_page(step.start + done),
					bytes))
			reason = HP_FILE_CHANGED;
		else if (!peer_write(attachment->peer, copying->room + done, bytes, HP_HUGE_SIZE))
			reason = HP_REFUSED;
	}
	free(bytes);
	return reason;
}

static enum hp_reason move(struct copying *copying, struct injector *injector, struct hp_span step)
{
	struct hp_job *job = &copying->attachment->job;
	size_t len = hp_span_len(step);
	enum hp_reason reason = attach_check(copying->attachment, step);

	if (reason)
		return reason;
	if (inject(injector, mprotect, copying->room, len,
		   job->segment.prot | job->source.extra_prot) ||
	    inject(injector, madvise, copying->room, len, MADV_DOFORK))
		return HP_REFUSED;
	if (inject(injector, mremap, copying->room, len, len, MREMAP_MAYMOVE | MREMAP_FIXED,
		   step.start) < 0) {
		attach_map_back(copying->attachment, injector, step);
		return HP_REFUSED;
	}
	job->outcome.huge_bytes += len;
	swap_keep_lock(injector, copying->attachment->loaded, step);
	return HP_OK;
}

static void move_or_drop(void *context, struct injector *injector, struct hp_span step, long lent)
{
	struct copying *copying = context;

	(void)lent;
	if (!copying->reason)
		copying->reason = move(copying, injector, step);
	if (copying->reason)
		unmap(injector, copying->room, copying->room + hp_span_len(step));
}

static enum hp_reason copy_step(struct attachment *attachment, struct hp_span step)
{
	struct copying copying = { .attachment = attachment };
	struct errand errand = { &step, 1, -1, make_room, &copying };

	attachment->refusal = errand_run(attachment->peer, &errand);
	if (attachment->refusal || !copying.room)
		return copying.reason;
	if (!copying.reason)
		copying.reason = fill(&copying, step);
	errand.run = move_or_drop;
	attachment->refusal = errand_run(attachment->peer, &errand);
	return copying.reason;
}

enum hp_reason attach_copy(struct attachment *attachment)
{
	enum hp_reason reason = hp_thp_check();
	struct steps steps = { 0 };

	hp_extents_foreach(extent, &attachment->wanted)
		steps_add(&steps, *extent, MAX_STEP);
	for (size_t i = 0; i < steps.count && !reason && !attachment->refusal; i++)
		reason = copy_step(attachment, steps.items[i]);
	free(steps.items);
	return reason;
}
