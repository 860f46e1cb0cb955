#include "hugepagectl/attach/remote/inject.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "hugepagectl/attach/remote/gadgets.h"

/* Requests of ptrace that old headers lack. */
#define GET_SIGNAL_MASK 0x420a
#define SET_SIGNAL_MASK 0x420b
#define GET_RSEQ 0x420f
#define GET_DISPATCH 0x4211

#define SET_GUARDED_STACK 0x410 /* arm64's shadow stack */
#define RSEQ_SECTION_OFFSET 8
/* Our signal frame, and below it that of a real signal, which may come if we are killed. */
#define STACK_ROOM (CPU_RED_ZONE + INJECT_SCRATCH_SIZE + 2 * CPU_MAX_FRAME)
#define MAX_STACK_PAGES 16384 /* in which we look for its guard */
#define PAGEMAP_SWAPPED ((uint64_t)1 << 62)
#define PAGEMAP_GUARD ((uint64_t)1 << 58)
#define SET_DISPATCH 59 /* PR_SET_SYSCALL_USER_DISPATCH */
#define CALL_LEN HP_BY_ARCH(2, 4)

/* Since glibc 2.42 a stack's guard is a mark in the page table, and not a mapping of its own. */
static bool is_guard(const struct remote *remote, uintptr_t page, uint64_t entry)
{
	return entry & (PAGEMAP_SWAPPED | PAGEMAP_GUARD) &&
	       !remote_read(remote, page, &(char){ 0 }, 1);
}

enum guard {
	GUARD_NONE,
	GUARD_FOUND,
	GUARD_UNKNOWN
};

static enum guard find_guard(const struct remote *remote, struct hp_span span)
{
	static uint64_t entries[MAX_STACK_PAGES];
	size_t page_size = getpagesize(), first = span.start / page_size;
	size_t count = span.end / page_size - first;
	long len = (long)(count * sizeof(entries[0]));

	if (count > MAX_STACK_PAGES ||
	    pread(remote->pagemap, entries, len, (off_t)(first * sizeof(entries[0]))) != len)
		return GUARD_UNKNOWN;
	for (size_t i = 0; i < count; i++)
		if (is_guard(remote, (first + i) * page_size, entries[i]))
			return GUARD_FOUND;
	return GUARD_NONE;
}

/* Whether there is a guard below @used, which is in @stack, and none inside it. */
static bool has_guard_below(const struct remote *remote, const struct hp_mapping *stack,
			    struct hp_span used)
{
	size_t reach = MIN(used.start - stack->span.start, (MAX_STACK_PAGES - 1UL) * getpagesize());

	/* Stacks with such guards merge into one mapping with the memory next to them. */
	if (find_guard(remote, used) != GUARD_NONE)
		return false;
	if (mappings_at(&remote->mappings, stack->span.start - 1) && !stack[-1].prot)
		return true;
	return find_guard(remote, (struct hp_span){ used.start - reach, used.start }) ==
	       GUARD_FOUND;
}

/*
 * Coroutines, such as Go's, have small stacks that lie side by side, and our signal frame would
 * overwrite one. A thread's real stack is the main one, or has the thread's own data at its top and
 * a guard at its bottom.
 */
static bool is_on_real_stack(const struct remote *remote, const struct cpu_view *view)
{
	const struct hp_mapping *stack = mappings_at(&remote->mappings, view->sp);
	struct hp_span used = { view->sp - STACK_ROOM, view->thread_pointer };
	const struct hp_mapping *below = mappings_at(&remote->mappings, used.start);

	if (!stack || !(stack->prot & PROT_WRITE))
		return false;
	/* The kernel grows the main stack when we write below it. */
	if (strcmp(stack->path, "[stack]") == 0)
		return !below || below == stack;
	return below == stack && hp_span_has(stack->span, view->thread_pointer) &&
	       view->thread_pointer > view->sp && has_guard_below(remote, stack, used);
}

/*
 * The kernel must abort a restartable sequence (rseq, as in tcmalloc) whose thread was stopped. It
 * would miss that, since the thread resumes at our call. Before Linux 5.13 we cannot tell.
 */
static bool may_be_in_sequence(const struct pause *pause, pid_t tid, uintptr_t pc)
{
	uint64_t rseq[3] = { 0 }, section_at = 0, section[3];

	if (hp_sys(ptrace, GET_RSEQ, tid, sizeof(rseq), rseq) < 0)
		return pause->tracer.count > 1;
	if (rseq[0])
		remote_read(pause->remote, rseq[0] + RSEQ_SECTION_OFFSET, &section_at,
			    sizeof(section_at));
	return section_at && (!remote_read(pause->remote, section_at, section, sizeof(section)) ||
			      pc - section[1] < section[2]);
}

/* The checks take time, so a thread whose place is not better than @to_beat counts as unusable. */
static struct cpu_view view_if_usable(const struct pause *pause, const struct tracee *thread,
				      enum cpu_place to_beat)
{
	struct cpu_view view = { .place = CPU_UNUSABLE };

	if (thread->state == TRACEE_STOPPED)
		view = cpu_read_view(thread->tid);
	/* At the gadget itself, arm64 would mistake our call for one that it must restart. */
	if (view.place >= to_beat || !is_on_real_stack(pause->remote, &view) ||
	    view.pc == pause->remote->gadgets.at[GADGET_CALL] ||
	    (view.place == CPU_IN_CODE && may_be_in_sequence(pause, thread->tid, view.pc)))
		view.place = CPU_UNUSABLE;
	return view;
}

static struct tracee *choose_thread(struct pause *pause, struct cpu_view *best)
{
	struct tracee *chosen = NULL;

	best->place = CPU_UNUSABLE;
	for (size_t i = 0; i < pause->tracer.count && best->place != CPU_IN_CALL; i++) {
		struct cpu_view view =
			view_if_usable(pause, &pause->tracer.threads[i], best->place);

		if (view.place < best->place) {
			*best = view;
			chosen = &pause->tracer.threads[i];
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

/* With a shadow stack, the return into rt_sigreturn would kill the process. */
static bool is_supported(pid_t tid, const struct proc_status *status)
{
	const char *features = proc_status_text(status, "x86_Thread_features");
	uint64_t guarded_stack[3] = { 0 };

	if (HP_BY_ARCH(false, true))
		cpu_get_set(tid, SET_GUARDED_STACK, guarded_stack, sizeof(guarded_stack));
	return !may_dispatch(tid, status) && !guarded_stack[0] &&
	       strncmp(features, "shstk", 5) != 0;
}

static bool is_same_program(const struct remote *remote, pid_t tid)
{
	uint64_t random = 0;

	return !hp_sys(ptrace, PTRACE_PEEKDATA, tid, remote->random_at, &random) &&
	       random == remote->random;
}

/* Notes the @name of a call that the filters forbid. */
static bool requires_call(struct injector *injector, const char *name, long number,
			  const long args[6])
{
	if (inject_may_call(injector, number, args))
		return true;
	snprintf(injector->remote->forbidden_call, sizeof(injector->remote->forbidden_call), "%s",
		 name);
	injector->refusal = REFUSAL_FILTER_FORBIDS;
	return false;
}

static enum refusal check_thread(struct injector *injector)
{
	static const long none[6];
	pid_t tid = injector->thread->tid;
	struct proc_status status;
	enum refusal refusal;

	if (!is_same_program(injector->remote, tid))
		return REFUSAL_GONE;
	proc_status_read(injector->remote->pid, tid, &status);
	if (!*status.text || !gadgets_are_valid(injector->remote))
		return REFUSAL_NO_THREAD;
	if (!is_supported(tid, &status))
		return REFUSAL_UNSUPPORTED;
	injector->has_locked_memory = proc_status_number(&status, "VmLck") > 0;
	refusal = filters_read(&injector->filters, injector->remote->pid, tid, &status);
	/* rt_sigreturn restores the thread if we are killed, and close removes our descriptors. */
	if (!refusal && requires_call(injector, "rt_sigreturn", SYS_rt_sigreturn, none))
		requires_call(injector, "close", SYS_close, none);
	return refusal ? refusal : injector->refusal;
}

/*
 * A child of vfork() shares the memory of its parent, whose threads we have not stopped. To find
 * out, we write a unique value into the process, and read the same address in its parent.
 */
static bool has_own_memory(const struct injector *injector)
{
	uint64_t written = hp_sys_now_us(CLOCK_MONOTONIC), in_parent = 0;
	struct iovec here = { &in_parent, sizeof(in_parent) };
	struct iovec there = { (void *)injector->scratch, sizeof(in_parent) };

	if (!remote_write(injector->remote, injector->scratch, &written, sizeof(written)))
		return false;
	hp_sys(process_vm_readv, process_parent(injector->remote->pid), &here, 1, &there, 1);
	return in_parent != written;
}

static bool write_frame(struct injector *injector, const struct cpu_view *view, long call_number)
{
	static struct cpu_frame frame;
	pid_t tid = injector->thread->tid;

	injector->scratch = hp_round_down(view->sp - CPU_RED_ZONE - INJECT_SCRATCH_SIZE, 16);
	if (!cpu_save(tid, &injector->saved) ||
	    hp_sys(ptrace, GET_SIGNAL_MASK, tid, sizeof(injector->mask), &injector->mask) ||
	    !cpu_make_frame(tid, &injector->saved, injector->mask, call_number,
			    &injector->remote->gadgets, injector->scratch, &frame))
		return false;
	injector->frame_at = frame.at;
	return remote_write(injector->remote, frame.at, frame.bytes, frame.len) &&
	       has_own_memory(injector);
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
	if (view.needs_restart) {
		if (!pause_run_to_call(pause, injector->thread) ||
		    !pause_leave_call(pause, injector->thread))
			return REFUSAL_NO_THREAD;
		view = view_if_usable(pause, injector->thread, CPU_IN_CODE);
		if (view.place == CPU_UNUSABLE)
			return REFUSAL_NO_THREAD;
	}
	refusal = check_thread(injector);
	return refusal || write_frame(injector, &view, call_number) ? refusal : REFUSAL_NO_THREAD;
}

enum refusal inject_begin(struct injector *injector, struct pause *pause)
{
	*injector = (struct injector){ .pause = pause, .remote = pause->remote };
	return injector->refusal = begin(injector, pause);
}

static bool set_mask(const struct injector *injector, uint64_t mask)
{
	return !hp_sys(ptrace, SET_SIGNAL_MASK, injector->thread->tid, sizeof(mask), &mask);
}

bool inject_may_call(const struct injector *injector, long number, const long args[6])
{
	return filters_allow(&injector->filters, number, args,
			     injector->remote->gadgets.at[GADGET_CALL] + CALL_LEN);
}

/* Signals are blocked only after the registers lead to rt_sigreturn, which would unblock them. */
static bool make_call(struct injector *injector, long number, const long args[6])
{
	struct tracee *thread = injector->thread;
	bool is_first = !thread->makes_our_calls;

	if (!cpu_set_up_call(thread->tid, &injector->saved, &injector->remote->gadgets,
			     injector->frame_at, number, args))
		return false;
	thread->makes_our_calls = true;
	if (is_first && !set_mask(injector, UINT64_MAX))
		return false;
	/* The thread stops on its way into the call, and on its way out. */
	for (int nr_stops = 0; nr_stops < 2; nr_stops++)
		if (!pause_run_to_call(injector->pause, thread))
			return false;
	return true;
}

long inject_call(struct injector *injector, const char *name, long number, const long args[6])
{
	if (injector->refusal && injector->refusal != REFUSAL_FILTER_FORBIDS)
		return -ESRCH;
	if (!requires_call(injector, name, number, args))
		return -EPERM;
	if (make_call(injector, number, args))
		return cpu_result(injector->thread->tid);
	injector->refusal = injector->thread->has_faulted ? REFUSAL_UNSUPPORTED : REFUSAL_STUCK;
	return -ESRCH;
}

/*
 * The kernel restarts the thread's own call only from a PTRACE_INTERRUPT stop. If any of this
 * fails, the thread has ended, or restores itself from the signal frame when we detach.
 */
enum refusal inject_end(struct injector *injector)
{
	struct tracee *thread = injector->thread;

	if (thread && thread->makes_our_calls && pause_leave_call(injector->pause, thread) &&
	    set_mask(injector, injector->mask))
		cpu_restore(thread->tid, &injector->saved);
	filters_free(&injector->filters);
	return injector->refusal;
}
