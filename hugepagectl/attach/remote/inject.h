/*
 * System calls that another process makes for us. During a pause we pick one of its threads, point
 * it at a system call instruction that the process has anyway, and afterwards restore its
 * registers.
 *
 * We may be killed at any moment, and then the thread runs on with the registers that we gave it.
 * So before the first change we write a signal frame to the thread's stack, with its real registers
 * and signal mask. Every call returns into rt_sigreturn, which restores them from that frame:
 *
 *	syscall; ret  ->  rt_sigreturn  ->  where the thread was
 *
 * As long as we live, we stop the thread before that return. What follows for callers: the process
 * must be able to go on correctly after any single call.
 */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_INJECT_H
#define HUGEPAGECTL_ATTACH_REMOTE_INJECT_H

#include "hugepagectl/attach/remote/filter.h"
#include "hugepagectl/attach/remote/pause.h"
#include "libhp/base/sys.h"

#define INJECT_SCRATCH_SIZE 256

struct injector {
	struct pause *pause;
	struct remote *remote;
	struct tracee *thread;
	struct filters filters;
	struct cpu_state saved;
	uint64_t mask; /* the thread's own signal mask */
	uintptr_t frame_at;
	uintptr_t scratch; /* memory of the process, for the arguments of a call */
	bool has_locked_memory;
	enum refusal refusal; /* why a call was not made */
};

/* Call inject_end() in any case. It returns injector->refusal. */
enum refusal inject_begin(struct injector *injector, struct pause *pause);
enum refusal inject_end(struct injector *injector);

/* Returns what the kernel does: a negative errno on failure. */
long inject_call(struct injector *injector, const char *name, long number, const long args[6]);
/* Whether the filters allow that call; inject_call() refuses one that they do not. */
bool inject_may_call(const struct injector *injector, long number, const long args[6]);

#define INJECT_ARGS(a, b, c, d, e, f, ...) \
	((const long[6]){ (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f) })
/* inject(injector, close, fd) */
#define inject(injector, name, ...) \
	inject_call(injector, #name, SYS_##name, INJECT_ARGS(__VA_ARGS__, 0, 0, 0, 0, 0, 0))
/* The same, for a call that we can do without. */
#define inject_if_allowed(injector, name, ...)                                               \
	(inject_may_call(injector, SYS_##name, INJECT_ARGS(__VA_ARGS__, 0, 0, 0, 0, 0, 0)) ? \
		 inject(injector, name, __VA_ARGS__) :                                       \
		 -EPERM)

#endif
