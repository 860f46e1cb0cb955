#include "hugepagectl/attach/trace/cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "libhp/base/span.h"

/* The kernel's results for a call that it is going to repeat. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514 /* unless a signal handler runs */
#define ERESTART_RESTARTBLOCK 516
#define SYSCALL_LEN 2

/* The XSAVE area, and the marks by which rt_sigreturn knows that there is one. */
#define LEGACY_SIZE 512
#define MIN_XSAVE_SIZE 576
#define MARKS_OFFSET 464 /* ptrace has the enabled features here */
#define FIRST_MARK 0x46505853U
#define LAST_MARK 0x46505845U
#define FEATURES_FP_SSE 3
#define FEATURE_TILES ((uint64_t)1 << 18)
#define CONTEXT_FLAGS 7 /* there is such an area, and a stack segment */

/* As far as the kernel reads it. The gadget's return takes the first word. */
struct signal_frame {
	uintptr_t sigreturn;
	unsigned long flags;
	void *link;
	stack_t stack;
	mcontext_t context;
	uint64_t mask;
	siginfo_t info;
};

bool cpu_is_gadget(enum cpu_gadget gadget, uintptr_t addr, const unsigned char *bytes)
{
	(void)addr;
	if (gadget == GADGET_CALL)
		return !memcmp(bytes, "\x0f\x05\xc3", 3);
	return !memcmp(bytes, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9) ||
	       !memcmp(bytes, "\xb8\x0f\x00\x00\x00\x0f\x05", 7);
}

/* A 32-bit thread has fewer registers. */
static bool get_regs(pid_t tid, struct user_regs_struct *regs)
{
	return cpu_get_set(tid, NT_PRSTATUS, regs, sizeof(*regs)) == sizeof(*regs);
}

static bool put_regs(pid_t tid, const struct user_regs_struct *regs)
{
	return cpu_put_set(tid, NT_PRSTATUS, regs, sizeof(*regs));
}

static bool has_result(const struct user_regs_struct *regs, long first, long last)
{
	return (long)regs->orig_rax >= 0 && -(long)regs->rax >= first && -(long)regs->rax <= last;
}

struct cpu_view cpu_read_view(pid_t tid)
{
	struct user_regs_struct regs;
	struct cpu_view view = { .place = CPU_UNUSABLE };

	if (!get_regs(tid, &regs))
		return view;
	view = (struct cpu_view){ CPU_IN_CODE,	regs.rip, regs.rsp,
				  regs.fs_base, false,	  (long)regs.orig_rax };
	if (has_result(&regs, ERESTART_RESTARTBLOCK, ERESTART_RESTARTBLOCK))
		view.place = CPU_IN_TIMED_CALL;
	else if (view.call_number >= 0)
		view.place = CPU_IN_CALL;
	return view;
}

/* close() has done its work even when it fails. */
bool cpu_restart_call(pid_t tid, const struct thread_call *before)
{
	struct user_regs_struct regs;

	(void)before;
	if (!get_regs(tid, &regs) || !has_result(&regs, EINTR, EINTR) || regs.orig_rax == SYS_close)
		return false;
	regs.rax = -ERESTARTNOHAND;
	return put_regs(tid, &regs);
}

bool cpu_will_repeat(pid_t tid, const struct thread_call *call)
{
	struct user_regs_struct regs;

	return get_regs(tid, &regs) && has_result(&regs, ERESTARTNOHAND, ERESTARTNOHAND) &&
	       (long)regs.orig_rax == call->number && regs.rip == call->pc &&
	       regs.rsp == call->sp && regs.rdx == call->args[2] && regs.r10 == call->args[3] &&
	       regs.r8 == call->args[4];
}

void cpu_set_argument(pid_t tid, int index, uint64_t value)
{
	struct user_regs_struct regs;

	if (!get_regs(tid, &regs))
		return;
	*(index == 2 ? &regs.rdx : index == 3 ? &regs.r10 : &regs.r8) = value;
	put_regs(tid, &regs);
}

bool cpu_save(pid_t tid, struct cpu_state *state)
{
	state->vectors_len = cpu_get_set(tid, NT_X86_XSTATE, state->vectors, CPU_MAX_VECTORS);
	if (!state->vectors_len && errno == ENODEV)
		state->vectors_len = cpu_get_set(tid, NT_PRFPREG, state->vectors, LEGACY_SIZE);
	return state->vectors_len && state->vectors_len < CPU_MAX_VECTORS &&
	       get_regs(tid, &state->regs);
}

bool cpu_restore(pid_t tid, const struct cpu_state *state)
{
	return put_regs(tid, &state->regs);
}

/* cpuid is slow in a virtual machine, so the answer is kept. */
static uint32_t size_without_tiles(uint64_t enabled)
{
	static uint32_t size;

	if (size)
		return size;
	size = MIN_XSAVE_SIZE;
	for (unsigned int bit = 2; bit < 64; bit++) {
		unsigned int len = 0, offset = 0, unused;

		if (enabled & ~FEATURE_TILES & (uint64_t)1 << bit)
			__cpuid_count(0xd, bit, len, offset, unused, unused);
		if (offset + len > size)
			size = offset + len;
	}
	return size;
}

/*
 * A thread's own area has room for AMX's tiles only once it has used them, and the kernel refuses a
 * larger one. Some kernels look for the last mark at the end of that, so it is in both places.
 */
static void mark_area(unsigned char *area, uint32_t full_size)
{
	const uint32_t last_mark = LAST_MARK;
	struct {
		uint32_t mark, marked_size;
		uint64_t features;
		uint32_t size, padding[7];
	} marks = { .mark = FIRST_MARK };
	uint64_t enabled;

	memcpy(&enabled, area + MARKS_OFFSET, sizeof(enabled));
	memcpy(&marks.features, area + LEGACY_SIZE, sizeof(marks.features));
	marks.size = marks.features & FEATURE_TILES ? full_size : size_without_tiles(enabled);
	marks.marked_size = marks.size + sizeof(last_mark);
	marks.features |= FEATURES_FP_SSE;
	memcpy(area + MARKS_OFFSET, &marks, sizeof(marks));
	memcpy(area + marks.size, &last_mark, sizeof(last_mark));
	memcpy(area + full_size, &last_mark, sizeof(last_mark));
}

/* rt_sigreturn repeats no call, so the context must start at the call's instruction. */
static mcontext_t context_of(const struct user_regs_struct *regs)
{
	bool repeats = has_result(regs, ERESTARTSYS, ERESTART_RESTARTBLOCK);
	const unsigned long long values[] = {
		[REG_R8] = regs->r8,
		[REG_R9] = regs->r9,
		[REG_R10] = regs->r10,
		[REG_R11] = regs->r11,
		[REG_R12] = regs->r12,
		[REG_R13] = regs->r13,
		[REG_R14] = regs->r14,
		[REG_R15] = regs->r15,
		[REG_RDI] = regs->rdi,
		[REG_RSI] = regs->rsi,
		[REG_RBP] = regs->rbp,
		[REG_RBX] = regs->rbx,
		[REG_RDX] = regs->rdx,
		[REG_RAX] = repeats ? regs->orig_rax : regs->rax,
		[REG_RCX] = regs->rcx,
		[REG_RSP] = regs->rsp,
		[REG_EFL] = regs->eflags,
		[REG_RIP] = regs->rip - (repeats ? SYSCALL_LEN : 0),
		[REG_CSGSFS] = regs->cs | regs->ss << 48,
	};
	mcontext_t context = { 0 };

	memcpy(context.gregs, values, sizeof(values));
	return context;
}

bool cpu_make_frame(pid_t tid, const struct cpu_state *state, uint64_t mask, long call_number,
		    const struct cpu_gadgets *gadgets, uintptr_t top, struct cpu_frame *frame)
{
	size_t frame_size = hp_round_up(sizeof(struct signal_frame), 64);
	unsigned char *area = frame->bytes + frame_size;
	struct signal_frame content = { .sigreturn = gadgets->at[GADGET_SIGRETURN],
					.flags = CONTEXT_FLAGS,
					.stack.ss_flags = CPU_KEEP_SIGNAL_STACK,
					.context = context_of(&state->regs),
					.mask = mask };

	(void)tid;
	(void)call_number;
	frame->len = frame_size + state->vectors_len + sizeof(uint32_t);
	frame->at = hp_round_down(top - frame->len, 64);
	content.context.fpregs = (fpregset_t)(frame->at + frame_size);
	memset(frame->bytes, 0, frame->len);
	memcpy(frame->bytes, &content, sizeof(content));
	memcpy(area, state->vectors, state->vectors_len);
	if (state->vectors_len > LEGACY_SIZE)
		mark_area(area, state->vectors_len);
	else
		memset(area + MARKS_OFFSET, 0, LEGACY_SIZE - MARKS_OFFSET);
	return true;
}

bool cpu_set_up_call(pid_t tid, const struct cpu_state *state, const struct cpu_gadgets *gadgets,
		     uintptr_t frame_at, long number, const long args[6])
{
	struct user_regs_struct regs = state->regs;

	regs.orig_rax = -1; /* no call to repeat */
	regs.rip = gadgets->at[GADGET_CALL];
	regs.rsp = frame_at;
	regs.rax = number;
	regs.rdi = args[0];
	regs.rsi = args[1];
	regs.rdx = args[2];
	regs.r10 = args[3];
	regs.r8 = args[4];
	regs.r9 = args[5];
	return put_regs(tid, &regs);
}

long cpu_result(pid_t tid)
{
	struct user_regs_struct regs;

	return get_regs(tid, &regs) ? (long)regs.rax : -ESRCH;
}
#endif
