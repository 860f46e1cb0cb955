/* The pool and shm, for read-only segments: an image takes the place of the file. */
#include "libhp/base/anon.h"
#include "libhp/base/sys.h"
#include "libhp/remap/backend.h"
#include "libhp/remap/obtain.h"

static int prot_of(const struct hp_move *move)
{
	return move->segment.prot | move->source.extra_prot;
}

static long map_pool_run(const struct hp_move *move, struct hp_span run, long fd)
{
	long addr = hp_sys(mmap, run.start, hp_span_len(run), prot_of(move),
			   hp_image_flags(HP_POOL) | MAP_FIXED, fd,
			   hp_move_image_offset(move, run.start));

	/* Like the file mapping that it replaces; a debugger reads the code from the file. */
	if (addr >= 0)
		hp_sys(madvise, run.start, hp_span_len(run), MADV_DONTDUMP);
	return addr;
}

/* perf records mmap() but not mremap(), so this way it still names the code by its library. */
static long map_shm_run(const struct hp_move *move, struct hp_span run, long fd)
{
	long addr = hp_map_aligned(hp_span_len(run), prot_of(move), hp_image_flags(HP_SHM), (int)fd,
				   hp_move_image_offset(move, run.start));
	long err = addr < 0 ? addr : hp_anon_move(addr, run);

	if (addr >= 0 && err)
		hp_sys(munmap, addr, hp_span_len(run));
	return err;
}

enum hp_reason hp_backend_image(struct hp_move *move)
{
	struct hp_range how = { .on_pool = move->backend == HP_POOL };
	enum hp_reason reason;
	bool is_shared = false;
	struct stat st;
	int fd = hp_obtain_image(move, &is_shared, &reason);

	if (fd < 0)
		return reason;
	if (is_shared && !hp_sys_fstat(fd, &st))
		how.image_id = hp_inode_id(&st);
	move->outcome.shared |= is_shared;
	reason = hp_move_swap(move, how, how.on_pool ? map_pool_run : map_shm_run, fd);
	hp_sys_close(fd);
	return reason;
}
