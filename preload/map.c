/* The calls that put a mapping somewhere, or take one away. */
#include <sys/shm.h>

#include "libhp/loader/selfmap.h"
#include "preload/call.h"
#include "preload/preload.h"

/* The last code that the program mapped by itself. */
static _Atomic uintptr_t end_of_code;
static _Atomic int code_fd;

/*
 * A JIT may map a piece of its own code again, from the path that /proc/self/maps shows. If that is
 * an image, the piece has to come from the library. Usually hugetlbfs refuses such a call with
 * EINVAL. But if the piece starts on a 2 MiB boundary, the call succeeds and replaces a whole 2
 * MiB, so that case must be caught before the call.
 */
static long map_code(struct hp_call *call)
{
	bool is_fixed = call->arg[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE);
	bool would_round_up = call->arg[is_fixed ? 0 : 5] % HP_HUGE_SIZE == 0;
	struct hp_call redirected = *call;
	int saved_errno = errno;
	struct hp_file original;
	long result = would_round_up ? -1 : hp_call_pass(call);

	if (!would_round_up && (result != -1 || errno != EINVAL))
		return result;
	original = hp_restore_open_original((int)call->arg[4], &redirected.arg[5]);
	if (original.fd < 0)
		return would_round_up ? hp_call_pass(call) : -1;
	errno = saved_errno;
	redirected.arg[4] = original.fd;
	result = hp_call_pass(&redirected);
	hp_file_close(original);
	return result;
}

/*
 * Whether the mapping looks like the work of a loader inside the program: code, or constants right
 * after that code. We must not read the files of other mappings, because the program may have a
 * seccomp filter that forbids it.
 */
static bool is_loading(struct hp_part part, int flags, int fd)
{
	if (part.prot & PROT_EXEC) {
		end_of_code = part.span.end;
		code_fd = fd;
		return true;
	}
	return part.prot && flags & MAP_FIXED && fd == code_fd &&
	       part.span.start - end_of_code < HP_HUGE_SIZE;
}

long hp_on_mmap(struct hp_call *call)
{
	int prot = (int)call->arg[2], flags = (int)call->arg[3], fd = (int)call->arg[4];
	bool is_private_file = (flags & (MAP_TYPE | MAP_ANONYMOUS)) == MAP_PRIVATE;
	size_t len = call->arg[1];
	struct hp_part part;
	long addr;

	if (flags & MAP_FIXED)
		hp_restore_ends(hp_remapped(call->arg[0], len));
	addr = is_private_file && prot & PROT_EXEC && hp_ranges_had_image() ? map_code(call) :
									      hp_call_pass(call);
	if (hp_note_mapping(addr, len) == -1 || !is_private_file || prot & PROT_WRITE)
		return addr;
	part = (struct hp_part){ { addr, addr + len }, call->arg[5], prot };
	if (hp_preload_scan && is_loading(part, flags, fd) &&
	    hp_span_len(hp_span_interior(part.span)) && hp_preload_activate())
		hp_selfmap_remap(hp_preload_scan->settings, fd, part);
	return addr;
}

/* Passes on a call that unmaps @gone if it succeeds. */
static long pass_unmapping(const struct hp_call *call, struct hp_span gone)
{
	long result;

	if (!hp_span_len(gone))
		return hp_call_pass(call);
	hp_ranges_hide(gone);
	result = hp_call_pass(call);
	hp_ranges_end_hiding(gone, result != -1);
	return result;
}

long hp_on_munmap(struct hp_call *call)
{
	struct hp_span span = hp_remapped(call->arg[0], call->arg[1]);

	hp_restore_ends(span);
	return pass_unmapping(call, span);
}

long hp_on_mremap(struct hp_call *call)
{
	struct hp_span from = hp_remapped(call->arg[0], call->arg[1]), gone = from;
	size_t new_len = call->arg[2];
	int flags = (int)call->arg[3];
	bool is_moving = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ||
			 (flags & MREMAP_MAYMOVE && new_len > hp_span_len(from));

	if (hp_span_len(from)) {
		hp_restore_for_move(from, is_moving);
		if (!is_moving)
			gone.start += hp_round_up(new_len, getauxval(AT_PAGESZ));
	}
	if (flags & MREMAP_FIXED)
		hp_restore_ends(hp_remapped(call->arg[4], new_len));
	return is_moving ? hp_note_mapping(pass_unmapping(call, gone), new_len) :
			   pass_unmapping(call, gone);
}

/* Only SHM_REMAP replaces anything. Without it, the place is free, or the call fails. */
long hp_on_shmat(struct hp_call *call)
{
	uintptr_t addr = call->arg[1];
	struct shmid_ds segment = { 0 };
	struct hp_range above;

	if (!(call->arg[2] & SHM_REMAP))
		return hp_call_pass(call);
	if (call->arg[2] & SHM_RND)
		addr = hp_round_down(addr, getauxval(AT_PAGESZ));
	/* The size takes a system call, so ask only for an address inside a remapped library. */
	if (!hp_ranges_first((struct hp_span){ addr, UINTPTR_MAX }, &above) ||
	    addr < (above.file_id ? above.file_base : above.span.start) ||
	    hp_sys(shmctl, call->arg[0], IPC_STAT, &segment) < 0)
		return hp_call_pass(call);
	hp_restore_ends(hp_remapped(addr, segment.shm_segsz));
	return hp_note_mapping(hp_call_pass(call), segment.shm_segsz);
}
