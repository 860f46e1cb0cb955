/*
 * shm and the pool, from outside. The runtime's own backend fills the image in our process, while
 * the other one runs. Only the swap needs a pause.
 */
#include "hugepagectl/attach/attach.h"
#include "hugepagectl/attach/owner.h"
#include "hugepagectl/util/cli.h"
#include "libhp/remap/backend.h"

struct swapping {
	struct attachment *attachment;
	enum hp_reason reason;
};

static enum hp_reason keep_image(struct hp_move *move, int fd)
{
	struct attachment *attachment = (struct attachment *)move;

	attachment->image = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (attachment->image < 0)
		return HP_NO_DESCRIPTOR;
	move->outcome.huge_bytes += hp_extents_len(&move->movable);
	return HP_OK;
}

static void swap_chunk(void *context, struct injector *injector, struct hp_span chunk,
		       long remote_fd)
{
	struct swapping *swapping = context;
	struct hp_move *move = &swapping->attachment->move;
	struct map_request request = { remote_fd, hp_move_image_offset(move, chunk.start),
				       move->segment.prot | move->source.extra_prot,
				       hp_image_flags(move->backend) };
	enum hp_reason reason = attach_check(swapping->attachment, chunk);

	if (reason) {
		swapping->reason = reason;
		return;
	}
	reason = swap_map(injector, chunk, request);
	if (reason) {
		swapping->reason = reason;
		swap_fill_holes(injector, &move->source, chunk);
		return;
	}
	attach_note_done(swapping->attachment, chunk);
	if (move->backend == HP_POOL)
		inject_if_allowed(injector, madvise, chunk.start, hp_span_len(chunk),
				  MADV_DONTDUMP);
}

/* A shared image goes where the runtime in that process would put it. */
static enum hp_reason fill_as_owner(struct attachment *attachment)
{
	struct hp_move *move = &attachment->move;
	const struct hp_settings *ours = move->settings;
	struct hp_settings theirs = *ours;
	enum hp_reason reason;
	struct owner owner;

	owner_find(&owner, attachment->remote, ours, move->backend);
	if (ours->cache || move->backend == HP_POOL)
		theirs.cache = owner.path.path;
	move->settings = &theirs;
	owner_become(&owner);
	reason = hp_backend_image(move);
	owner_leave(&owner);
	move->settings = ours;
	owner_close(&owner);
	return reason;
}

/* The image has all movable pages, as the runtime's would, so that both can share it. */
enum hp_reason attach_image(struct attachment *attachment, const struct hp_extents *pages)
{
	struct swapping swapping = { attachment, HP_OK };
	struct hp_move *move = &attachment->move;
	size_t before = move->outcome.huge_bytes;
	struct chunks chunks = { 0 };
	enum hp_reason reason;

	attachment->image = -1;
	move->hand_over = keep_image;
	reason = fill_as_owner(attachment);
	move->outcome.huge_bytes = before;
	if (attachment->image < 0)
		return reason;
	hp_extents_foreach(wanted, pages)
		hp_extents_foreach(filled, &move->movable)
			chunks_add(&chunks, hp_span_common(*wanted, *filled), MAX_CHUNK_SIZE);
	attachment->refusal =
		chunks_run(attachment->remote, &(struct chunk_work){ chunks, attachment->image,
								     swap_chunk, &swapping });
	close(attachment->image);
	free(chunks.items);
	hp_move_note(move, reason);
	return swapping.reason ? swapping.reason : reason;
}
