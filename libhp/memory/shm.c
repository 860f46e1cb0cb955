#include "libhp/memory/shm.h"

#include <sys/prctl.h>

#include "libhp/base/sys.h"
#include "libhp/memory/thp.h"

static enum hp_reason for_shm(enum hp_reason reason)
{
	if (reason == HP_THP_UNSUPPORTED)
		return HP_SHM_UNSUPPORTED;
	return reason == HP_THP_SHORT ? HP_SHM_SHORT : reason;
}

/* With no length, the call only tells whether this kernel knows the advice. */
bool hp_shm_can_collapse(void)
{
	return hp_sys(madvise, 0, 0, MADV_COLLAPSE) != -EINVAL;
}

enum hp_reason hp_shm_check(bool has_mount)
{
	long err = has_mount ? 0 : hp_sys(madvise, 0, 0, MADV_COLLAPSE);

	if (err == -EINVAL || hp_thp_switches()->is_shmem_denied)
		return HP_SHM_UNSUPPORTED;
	if (err)
		return HP_REFUSED;
	/* prctl() can limit huge pages to mappings with MADV_HUGEPAGE, which ours lacks. */
	return hp_sys(prctl, PR_GET_THP_DISABLE) > 0 ? HP_THP_DISABLED : for_shm(hp_thp_check());
}

/*
 * The kernel collapses only a range that has a page already. Where a store would be SIGBUS, as on a
 * full tmpfs, a write() fails cleanly. In a cgroup at its limit the collapse fails, and does not
 * start the OOM killer.
 */
enum hp_reason hp_shm_allocate(int fd, size_t offset)
{
	long written = hp_sys(pwrite64, fd, "", 1, offset);
	struct stat st;

	if (written != 1)
		return written == -ENOSPC || written == -ENOMEM ? HP_MEMORY_SHORT : HP_REFUSED;
	if (hp_shm_can_collapse())
		return for_shm(hp_thp_collapse_file(fd, offset, HP_HUGE_SIZE, PROT_READ));
	/* On a mount with huge=always, the write has taken a huge page if one was free. */
	if (!hp_sys_fstat(fd, &st) && (size_t)st.st_blocks * 512 >= offset + HP_HUGE_SIZE)
		return HP_OK;
	hp_thp_note_run_out();
	return HP_SHM_SHORT;
}

enum hp_reason hp_shm_make_huge(int fd, size_t len, int prot)
{
	enum hp_reason reason = for_shm(hp_thp_collapse_file(fd, 0, len, prot));

	return reason == HP_SHM_UNSUPPORTED && !hp_shm_can_collapse() ? HP_OK : reason;
}
