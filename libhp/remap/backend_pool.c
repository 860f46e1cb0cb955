/* The pool backend, for read-only segments: an image of pool pages takes the place of the file. */
#include "libhp/base/sys.h"
#include "libhp/remap/backend.h"
#include "libhp/remap/obtain.h"
#include "libhp/remap/record.h"
#include "libhp/undo/ranges.h"

struct image {
	int fd;
	uint64_t id; /* 0 for a private copy */
};

static bool swap(const struct hp_move *move, struct hp_span run, const void *context)
{
	const struct image *image = context;

	if (!hp_record_run(move, run, image->id) ||
	    hp_sys(mmap, run.start, hp_span_len(run), hp_move_prot(move),
		   hp_image_flags(HP_POOL) | MAP_FIXED, image->fd,
		   hp_move_image_offset(move, run.start)) < 0) {
		hp_ranges_forget(run);
		return false;
	}
	/* Like the file mapping that it replaces; a debugger reads the code from the file. */
	hp_sys(madvise, run.start, hp_span_len(run), MADV_DONTDUMP);
	return true;
}

enum hp_reason hp_backend_pool(struct hp_move *move)
{
	enum hp_reason reason = hp_record_check(move);
	bool is_shared = false;
	struct image image = { reason ? -1 : hp_obtain_image(move, &is_shared, &reason), 0 };
	struct stat st;

	if (is_shared && !hp_sys_fstat(image.fd, &st))
		image.id = hp_inode_id(&st);
	move->outcome.shared |= is_shared;
	if (image.fd >= 0)
		reason = hp_move_swap(move, swap, &image);
	hp_sys_close(image.fd);
	return reason;
}
