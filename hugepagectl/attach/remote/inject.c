#include "hugepagectl/attach/remote/inject.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "hugepagectl/attach/remote/gadgets.h"
#include "hugepagectl/util/clock.h"

/* Requests of ptrace that old headers lack. */
#define GET_SIGNAL_MASK 0x420a
#define SET_SIGNAL_MASK 0x420b
#define GET_RSEQ 0x420f
#define GET_DISPATCH 0x4211

#define SET_GUARDED_STACK 0x410 /* arm64's shadow stack */
#define RSEQ_SECTION_OFFSET 8
/* The net, and below it the frame of a signal that may come when we have died. */
#define STACK_ROOM (CPU_RED_ZONE + INJECT_SCRATCH_SIZE + 2 * CPU_MAX_NET)
#define MAX_STACK_PAGES 16384 /* in which we look for its guard */
#define PAGEMAP_SWAPPED ((uint64_t)1 << 62)
#define PAGEMAP_GUARD ((uint64_t)1 << 58)
#define SET_DISPATCH 59 /* PR_SET_SYSCALL_USER_DISPATCH */
#define CALL_LEN HP_BY_ARCH(2, 4)

/* Since glibc 2.42 a stack's guard is a mark in the page table, and not a mapping of its own. */
static bool is_guard(const struct peer *peer, uintptr_t page, uint64_t entry)
{
	return entry & (PAGEMAP_SWAPPED | PAGEMAP_GUARD) && !peer_read(peer, page, &(char){ 0 }, 1);
}

enum guard {
	GUARD_NONE,
	GUARD_FOUND,
	GUARD_UNKNOWN
};

static enum guard find_guard(const struct peer *peer, struct hp_span span)
{
	static uint64_t entries[MAX_STACK_PAGES];
	size_t page_size = getpagesize(), first = span.start / page_size;
	size_t count = span.end / page_size - first;
	long len = (long)(count * sizeof(entries[0]));

	if (count > MAX_STACK_PAGES ||
	    pread(peer->pagemap, entries, len, (off_t)(first * sizeof(entries[0]))) != len)
		return GUARD_UNKNOWN;
	for (size_t i = 0; i < count; i++)
		if (is_guard(peer, (first + i) * page_size, entries[i]))
			return GUARD_FOUND;
	return GUARD_NONE;
}

/* Whether there is a guard below @used, which is in @stack, and none inside it. */
static bool has_guard_below(const struct peer *peer, const struct hp_mapping *stack,
			    struct hp_span used)
{
	size_t reach = MIN(used.start - stack->span.start, (MAX_STACK_PAGES - 1UL) * getpagesize());

	/* Stacks with such guards merge into one mapping with the memory next to them. */
	if (find_guard(peer, used) != GUARD_NONE)
		return false;
	if (peer_mapping_at(peer, stack->span.start - 1) && !stack[-1].prot)
		return true;
	return find_guard(peer, (struct hp_span){ used.start - reach, used.start }) == GUARD_FOUND;
}

/*
 * Coroutines, such as Go's, have small stacks that lie side by side, and the net would overwrite
 * one. A thread's real stack is the main one, or has the thread's own data at its top and a guard
 * at its bottom.
 */
static bool is_on_real_stack(const struct peer *peer, const struct cpu_view *view)
{
	const struct hp_mapping *stack = peer_mapping_at(peer, view->sp);
	struct hp_span used = { view->sp - STACK_ROOM, view->thread_pointer };
	const struct hp_mapping *below = peer_mapping_at(peer, used.start);

	if (!stack || !(stack->prot & PROT_WRITE))
		return false;
	/* The kernel lets that one grow for our write. */
	if (strcmp(stack->path, "[stack]") == 0)
		return !below || below == stack;
	return below == stack && hp_span_has(stack->span, view->thread_pointer) &&
	       view->thread_pointer > view->sp && has_guard_below(peer, stack, used);
}

/*
 * A restartable sequence, as tcmalloc has them, must be aborted when its thread was stopped. The
 * kernel would miss that, since the thread goes on at our call. Before Linux 5.13 we cannot tell.
 */
static bool may_be_in_sequence(const struct pause *pause, pid_t tid, uintptr_t pc)
{
	uint64_t rseq[3] = { 0 }, section_at = 0, section[3];

	if (hp_sys(ptrace, GET_RSEQ, tid, sizeof(rseq), rseq) < 0)
		return pause->count > 1;
	if (rseq[0])
		peer_read(pause->peer, rseq[0] + RSEQ_SECTION_OFFSET, &section_at,
			  sizeof(section_at));
	return section_at && (!peer_read(pause->peer, section_at, section, sizeof(section)) ||
			      pc - section[1] < section[2]);
}

/* The checks take time, so a thread whose place is not better than @to_beat counts as unfit. */
static struct cpu_view look_at(const struct pause *pause, const struct paused_thread *thread,
			       enum cpu_place to_beat)
{
	struct cpu_view view = { .place = CPU_UNFIT };

	if (thread->state == THREAD_STOPPED)
		view = cpu_look(thread->tid);
	/* At the gadget itself, arm64 would take our call for the one that it wants to repeat. */
	if (view.place >= to_beat || !is_on_real_stack(pause->peer, &view) ||
	    view.pc == pause->peer->gadgets.at[GADGET_CALL] ||
	    (view.place == CPU_IN_CODE && may_be_in_sequence(pause, thread->tid, view.pc)))
		view.place = CPU_UNFIT;
	return view;
}

static struct paused_thread *choose_thread(struct pause *pause, struct cpu_view *best)
{
	struct paused_thread *chosen = NULL;

	best->place = CPU_UNFIT;
	for (size_t i = 0; i < pause->count && best->place != CPU_IN_CALL; i++) {
		struct cpu_view view = look_at(pause, &pause->threads[i], best->place);

		if (view.place < best->place) {
			*best = view;
			chosen = &pause->threads[i];
		}
	}
	return chosen;
}

/*
 * With syscall user dispatch, our call would raise SIGSYS. We can hold that signal back, but the
 * kernel has removed the program's handler for it by then. Linux 5.11 to 6.3 have dispatch, and do
 * not tell who uses it. So there, any such handler rules the process out.
 */
static bool may_dispatch(pid_t tid, const struct proc_status *status)
{
	uint64_t handled = strtoull(proc_status_text(status, "SigCgt"), NULL, 16),
		 dispatch[4] = { 0 };

	if (!hp_sys(ptrace, GET_DISPATCH, tid, sizeof(dispatch), dispatch))
		return dispatch[0];
	return hp_sys(prctl, SET_DISPATCH) != -EINVAL && handled >> (SIGSYS - 1) & 1;
}

/* With a shadow stack, the return into the net would kill the process. */
static bool is_supported(pid_t tid, const struct proc_status *status)
{
	const char *features = proc_status_text(status, "x86_Thread_features");
	uint64_t guarded_stack[3] = { 0 };

	if (HP_BY_ARCH(false, true))
		cpu_get_set(tid, SET_GUARDED_STACK, guarded_stack, sizeof(guarded_stack));
	return !may_dispatch(tid, status) && !guarded_stack[0] &&
	       strncmp(features, "shstk", 5) != 0;
}

static bool is_same_program(const struct peer *peer, pid_t tid)
{
	uint64_t random = 0;

	return !hp_sys(ptrace, PTRACE_PEEKDATA, tid, peer->random_at, &random) &&
	       random == peer->random;
}

/* What the net needs, and what cleans up after the other calls. */
static bool allows_the_basics(struct injector *injector)
{
	static const struct {
		long number;
		const char *name;
	} calls[] = { { SYS_rt_sigreturn, "rt_sigreturn" }, { SYS_close, "close" } };
	static const long none[6];

	for (size_t i = 0; i < HP_ARRAY_SIZE(calls); i++) {
		if (inject_may_call(injector, calls[i].number, none))
			continue;
		snprintf(injector->peer->forbidden_call, sizeof(injector->peer->forbidden_call),
			 "%s", calls[i].name);
		return false;
	}
	return true;
}

static enum refusal check_thread(struct injector *injector)
{
	pid_t tid = injector->thread->tid;
	struct proc_status status;
	enum refusal refusal;

	if (!is_same_program(injector->peer, tid))
		return REFUSAL_GONE;
	proc_status_read(injector->peer->pid, tid, &status);
	if (!*status.text || !gadgets_hold(injector->peer))
		return REFUSAL_NO_THREAD;
	if (!is_supported(tid, &status))
		return REFUSAL_UNSUPPORTED;
	injector->has_locked_memory = proc_status_number(&status, "VmLck") > 0;
	refusal = filters_read(&injector->filters, injector->peer->pid, tid, &status);
	return refusal || allows_the_basics(injector) ? refusal : REFUSAL_FILTER_FORBIDS;
}

/* After vfork(), the memory is the parent's, whose other threads are not stopped. */
static bool has_own_memory(const struct injector *injector)
{
	double mark = hp_now_seconds(), seen = 0;
	struct iovec here = { &seen, sizeof(seen) };
	struct iovec there = { (void *)injector->scratch, sizeof(seen) };

	if (!peer_write(injector->peer, injector->scratch, &mark, sizeof(mark)))
		return false;
	hp_sys(process_vm_readv, process_parent(injector->peer->pid), &here, 1, &there, 1);
	return seen < mark || seen > mark;
}

static bool spread_net(struct injector *injector, const struct cpu_view *view, long call_number)
{
	static struct cpu_net net;
	pid_t tid = injector->thread->tid;

	injector->scratch = hp_round_down(view->sp - CPU_RED_ZONE - INJECT_SCRATCH_SIZE, 16);
	if (!cpu_save(tid, &injector->saved) ||
	    hp_sys(ptrace, GET_SIGNAL_MASK, tid, sizeof(injector->mask), &injector->mask) ||
	    !cpu_make_net(tid, &injector->saved, injector->mask, call_number,
			  &injector->peer->gadgets, injector->scratch, &net))
		return false;
	injector->net = net.at;
	return peer_write(injector->peer, net.at, net.bytes, net.len) && has_own_memory(injector);
}

static enum refusal begin(struct injector *injector, struct pause *pause)
{
	struct cpu_view view = { 0 };
	enum refusal refusal;
	long call_number;

	injector->thread = choose_thread(pause, &view);
	if (!injector->thread)
		return REFUSAL_NO_THREAD;
	call_number = view.call_number;
	/* Let the kernel begin the call again. Then the registers say how to go on with it. */
	if (view.is_unsettled) {
		if (!pause_step(pause, injector->thread) || !pause_settle(pause, injector->thread))
			return REFUSAL_NO_THREAD;
		view = look_at(pause, injector->thread, CPU_IN_CODE);
		if (view.place == CPU_UNFIT)
			return REFUSAL_NO_THREAD;
	}
	refusal = check_thread(injector);
	return refusal || spread_net(injector, &view, call_number) ? refusal : REFUSAL_NO_THREAD;
}

enum refusal inject_begin(struct injector *injector, struct pause *pause)
{
	*injector = (struct injector){ .pause = pause, .peer = pause->peer };
	return injector->refusal = begin(injector, pause);
}

static bool set_mask(const struct injector *injector, uint64_t mask)
{
	return !hp_sys(ptrace, SET_SIGNAL_MASK, injector->thread->tid, sizeof(mask), &mask);
}

bool inject_may_call(const struct injector *injector, long number, const long args[6])
{
	return filters_allow(&injector->filters, number, args,
			     injector->peer->gadgets.at[GADGET_CALL] + CALL_LEN);
}

/* Signals stay pending. They are blocked only once the net would unblock them again. */
static bool make_call(struct injector *injector, long number, const long args[6])
{
	struct paused_thread *thread = injector->thread;
	bool is_first = !thread->is_borrowed;

	if (!cpu_aim(thread->tid, &injector->saved, &injector->peer->gadgets, injector->net, number,
		     args))
		return false;
	thread->is_borrowed = true;
	if (is_first && !set_mask(injector, UINT64_MAX))
		return false;
	for (int nr_stops = 0; nr_stops < 2; nr_stops++)
		if (!pause_step(injector->pause, thread))
			return false;
	return true;
}

long inject_call(struct injector *injector, const char *name, long number, const long args[6])
{
	if (injector->refusal && injector->refusal != REFUSAL_FILTER_FORBIDS)
		return -ESRCH;
	if (!inject_may_call(injector, number, args)) {
		snprintf(injector->peer->forbidden_call, sizeof(injector->peer->forbidden_call),
			 "%s", name);
		injector->refusal = REFUSAL_FILTER_FORBIDS;
		return -EPERM;
	}
	if (make_call(injector, number, args))
		return cpu_result(injector->thread->tid);
	injector->refusal = injector->thread->has_faulted ? REFUSAL_UNSUPPORTED : REFUSAL_STUCK;
	return -ESRCH;
}

/*
 * Only from a stop like the first one does the kernel repeat the thread's own call. If this fails,
 * the thread has ended, or the net takes over when we let go.
 */
enum refusal inject_end(struct injector *injector)
{
	struct paused_thread *thread = injector->thread;

	if (thread && thread->is_borrowed && pause_settle(injector->pause, thread) &&
	    set_mask(injector, injector->mask))
		cpu_restore(thread->tid, &injector->saved);
	filters_free(&injector->filters);
	return injector->refusal;
}
