/*
 * shm and the pool, from outside. The runtime's own backend fills the image in our process, while
 * the other one runs. Only the swap needs a pause.
 */
#include "hugepagectl/attach/attach.h"
#include "hugepagectl/attach/owner.h"
#include "hugepagectl/util/cli.h"
#include "libhp/remap/backend.h"
#include "libhp/remap/obtain.h"

struct swapping {
	struct attachment *attachment;
	enum hp_reason reason;
};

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
static int obtain_as_owner(struct attachment *attachment, enum hp_reason *reason)
{
	struct hp_move *move = &attachment->move;
	const struct hp_settings *ours = move->settings;
	struct hp_settings theirs = *ours;
	struct owner owner;
	int fd;

	owner_find(&owner, attachment->remote, ours, move->backend);
	if (ours->cache || move->backend == HP_POOL)
		theirs.cache = owner.path.path;
	move->settings = &theirs;
	owner_become(&owner);
	fd = hp_obtain_image(move, &move->outcome.shared, reason);
	owner_leave(&owner);
	move->settings = ours;
	owner_close(&owner);
	return fd;
}

/* The image has all movable pages, as the runtime's would, so that both can share it. */
enum hp_reason attach_image(struct attachment *attachment, const struct hp_extents *pages)
{
	struct swapping swapping = { attachment, HP_OK };
	struct hp_move *move = &attachment->move;
	struct chunks chunks = { 0 };
	enum hp_reason reason;
	int image = obtain_as_owner(attachment, &reason);

	if (image < 0)
		return reason;
	hp_extents_foreach(wanted, pages)
		hp_extents_foreach(filled, &move->movable)
			chunks_add(&chunks, hp_span_common(*wanted, *filled), MAX_CHUNK_SIZE);
	attachment->refusal = chunks_run(
		attachment->remote, &(struct chunk_work){ chunks, image, swap_chunk, &swapping });
	close(image);
	free(chunks.items);
	return swapping.reason;
}
