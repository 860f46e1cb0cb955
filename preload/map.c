#include "preload/map.h"

#include "libhp/base/sys.h"
#include "libhp/loader/selfmap.h"
#include "libhp/undo/ranges.h"
#include "libhp/undo/restore.h"
#include "preload/start.h"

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
	struct hp_file_place original;
	long result = would_round_up ? -1 : hp_call_pass(call);

	if (!would_round_up && (result != -1 || errno != EINVAL))
		return result;
	original = hp_restore_open_original((int)call->arg[4], call->arg[5]);
	if (original.file.fd < 0)
		return would_round_up ? hp_call_pass(call) : -1;
	errno = saved_errno;
	redirected.arg[4] = original.file.fd;
	redirected.arg[5] = original.offset;
	result = hp_call_pass(&redirected);
	hp_file_close(original.file);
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

static bool has_image(void)
{
	hp_ranges_foreach(range, HP_EVERYWHERE)
		if (range->image_id)
			return true;
	return false;
}

long hp_map_call(struct hp_call *call)
{
	int prot = (int)call->arg[2], flags = (int)call->arg[3], fd = (int)call->arg[4];
	struct hp_part part;
	long addr;

	if ((flags & (MAP_TYPE | MAP_ANONYMOUS)) != MAP_PRIVATE)
		return hp_call_pass(call);
	addr = prot & PROT_EXEC && has_image() ? map_code(call) : hp_call_pass(call);
	part = (struct hp_part){ { addr, addr + call->arg[1] }, call->arg[5], prot };
	if (addr != -1 && !(prot & PROT_WRITE) && hp_preload_scan && is_loading(part, flags, fd) &&
	    hp_span_len(hp_span_interior(part.span)) && hp_preload_activate())
		hp_selfmap_remap((struct hp_self_mapped){ hp_preload_scan->settings, fd, part });
	return addr;
}
