/* The shm backend: an image in shared memory takes the place of the file. It needs no hook. */
#include "libhp/base/anon.h"
#include "libhp/base/sys.h"
#include "libhp/remap/backend.h"
#include "libhp/remap/obtain.h"

/* perf records mmap() but not mremap(), so this way it still names the code by its library. */
static bool swap(const struct hp_move *move, struct hp_span run, const void *fd)
{
	long addr = hp_map_aligned(hp_span_len(run), hp_move_prot(move), hp_image_flags(HP_SHM),
				   *(const int *)fd, hp_move_image_offset(move, run.start));
	bool is_done = addr >= 0 && !hp_anon_move(addr, run);

	if (addr >= 0 && !is_done)
		hp_sys(munmap, addr, hp_span_len(run));
	return is_done;
}

enum hp_reason hp_backend_shm(struct hp_move *move)
{
	enum hp_reason reason;
	bool is_shared = false;
	int fd = hp_obtain_image(move, &is_shared, &reason);

	move->outcome.shared |= is_shared;
	if (fd >= 0)
		reason = hp_move_swap(move, swap, &fd);
	hp_sys_close(fd);
	return reason;
}
