#include "hugepagectl/attach/attach.h"

#include <sched.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/cache/cache.h"
#include "libhp/memory/shm.h"
#include "libhp/memory/thp.h"
#include "libhp/plan/choice.h"
#include "libhp/profile/hot.h"

/* The work on one process. */
struct process_job {
	struct remote *remote;
	struct hp_settings settings;
	struct changes *changes;
};

enum hp_reason attach_check(struct attachment *attachment, struct hp_span span)
{
	enum hp_reason reason = hp_source_check(&attachment->move.source, span);

	if (reason || !swap_finds_patch(&attachment->move.source, span))
		return reason;
	/* Outside a pause, the bytes also differ when the library has just been unloaded. */
	reason = hp_source_check(&attachment->move.source, span);
	return reason ? reason : HP_MODIFIED;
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

void attach_note_done(struct attachment *attachment, struct hp_span span)
{
	attachment->move.outcome.huge_bytes += hp_span_len(span);
	hp_extents_cut(&attachment->move.segment.pages, span);
	hp_extents_cut(&attachment->wanted, span);
}

/* The same check as in a pause, but early, so that no memory is spent on pages that must stay. */
static enum hp_reason find_movable(struct attachment *attachment, struct hp_extents *movable)
{
	enum hp_reason last = HP_OK;

	*movable = attachment->wanted;
	hp_extents_cut(movable, attachment->move.segment.kept);
	hp_extents_foreach_page(page, &attachment->wanted) {
		enum hp_reason reason = attach_check(attachment, hp_span_page(page));

		if (reason) {
			hp_extents_cut(movable, hp_span_page(page));
			last = reason;
		}
	}
	return last;
}

enum hp_reason attach_check_switches(const struct remote *remote, enum hp_backend backend)
{
	struct proc_status status;

	if (backend == HP_POOL)
		return HP_OK;
	proc_status_read(remote->pid, remote->thread, &status);
	if (proc_status_number(&status, "THP_enabled") == 0)
		return HP_THP_OFF;
	return backend == HP_SHM ? hp_shm_check(false) : hp_thp_check();
}

static enum hp_reason run_backend(struct hp_move *move)
{
	struct attachment *attachment = (struct attachment *)move;
	enum hp_reason reason = attach_check_switches(attachment->remote, move->backend), failure;
	struct hp_extents movable;

	if (reason || move->backend == HP_THP)
		return reason ? reason : attach_thp(attachment);
	if (!attachment->refusal && !attachment->remote->nr_pauses)
		attachment->refusal = chunks_check_process(attachment->remote);
	if (attachment->refusal)
		return HP_OK;
	reason = find_movable(attachment, &movable);
	failure = movable.count ? attach_image(attachment, &movable) : HP_OK;
	return failure ? failure : reason;
}

/* Nothing is said of a segment that the user did not ask for, or that has no huge page. */
static enum refusal attach_segment(struct process_job *process, const struct loaded *loaded,
				   size_t index)
{
	struct attachment attachment = { .move.settings = &process->settings,
					 .remote = process->remote,
					 .loaded = loaded };
	struct hp_move *move = &attachment.move;
	struct hp_segment segment;
	struct change *change;

	if (!loaded_start_move(process->remote, loaded, index, &segment, move))
		return REFUSAL_NONE;
	if (!loaded->is_ready)
		hp_move_note(move, HP_MAPPING_CHANGED);
	else if (find_on_file(&attachment))
		hp_move_try_backends(move, run_backend);
	/* attach_thp() gives this reason for the edges too, so that the next backend is tried. */
	if (hp_span_len(hp_span_interior(segment.bytes)))
		move->outcome.reasons &= ~HP_REASON_BIT(HP_NO_WHOLE_PAGE);
	change = changes_add(process->changes, loaded->path);
	change->kind = segment.kind;
	change->size = hp_span_len(segment.bytes);
	change->pages = hp_extents_hull(&segment.pages);
	change->outcome = move->outcome;
	return attachment.refusal;
}

static enum refusal attach_object(struct process_job *process, const struct loaded *loaded)
{
	enum refusal refusal = REFUSAL_NONE;
	struct change *change;

	for (size_t i = 0; !loaded->reason && !refusal && i < loaded->object.nr_phdr; i++)
		refusal = attach_segment(process, loaded, i);
	if (loaded->reason) {
		change = changes_add(process->changes, loaded->path);
		change->size = loaded->code_bytes;
		change->outcome.reasons = HP_REASON_BIT(loaded->reason);
	}
	return refusal;
}

/* The image of a node is filled from a CPU of that node. */
static void use_cpus_of(pid_t pid)
{
	cpu_set_t cpus;

	if (!sched_getaffinity(pid, sizeof(cpus), &cpus))
		sched_setaffinity(0, sizeof(cpus), &cpus);
}

static void measure(pid_t pid, struct changes *changes)
{
	struct mappings mappings;

	mappings_read_huge(pid, &mappings);
	for (struct change *each = changes->items; each < changes->items + changes->count; each++)
		each->outcome.huge_bytes = mappings_huge_bytes(&mappings, each->pages);
	mappings_free(&mappings);
}

enum refusal attach_process(struct remote *remote, const struct hp_settings *settings,
			    struct changes *changes)
{
	struct process_job process = { remote, *settings, changes };
	enum refusal refusal = REFUSAL_NONE;
	struct objects objects;

	process.settings.always_copies = true;
	if (settings->image_per_node)
		use_cpus_of(remote->thread);
	objects_find(remote, &objects);
	for (size_t i = 0; i < objects.count && !refusal; i++)
		refusal = attach_object(&process, &objects.items[i]);
	if (changes->count)
		measure(remote->pid, changes);
	objects_free(&objects);
	return refusal || !process_has_ended(remote->pid) ? refusal : REFUSAL_GONE;
}
