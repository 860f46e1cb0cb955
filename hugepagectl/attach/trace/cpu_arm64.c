/*
 * Unlike x86-64, arm64 prepares the repeat of a call before it stops the thread: the program
 * counter is then on the call's instruction again, and x0 has the first argument.
 */
#include "hugepagectl/attach/trace/cpu.h"

#ifdef __aarch64__
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "libhp/base/span.h"

#define SVC_0 0xd4000001U
#define RET 0xd65f03c0U
#define MOV_X8_SIGRETURN 0xd2801168U
#define PSTATE_BTYPE 0xc00 /* the next instruction must be a landing pad */

/* Register sets that old headers lack. */
#define SET_SVE 0x405
#define SET_STREAMING_SVE 0x40b
#define SVE_IS_LIVE 1

/* The records of a signal frame. */
#define FPSIMD_RECORD 0x46508001U
#define SVE_RECORD 0x53564501U

struct sve_header {
	uint32_t size, max_size;
	uint16_t vector_len, max_vector_len, flags, reserved;
};

struct signal_frame {
	siginfo_t info;
	ucontext_t context;
};

struct fpsimd_record {
	uint32_t magic, size, fpsr, fpcr;
	unsigned char vectors[512];
};

struct sve_record {
	uint32_t magic, size;
	uint16_t vector_len, reserved[3];
};

bool cpu_is_gadget(enum cpu_gadget gadget, uintptr_t addr, const unsigned char *bytes)
{
	static const uint32_t patterns[NR_GADGETS][2] = { { SVC_0, RET },
							  { MOV_X8_SIGRETURN, SVC_0 } };

	return addr % 4 == 0 && !memcmp(bytes, patterns[gadget], sizeof(patterns[gadget]));
}

static bool get_regs(pid_t tid, struct user_regs_struct *regs)
{
	return cpu_get_set(tid, NT_PRSTATUS, regs, sizeof(*regs)) == sizeof(*regs);
}

static bool put_regs(pid_t tid, const struct user_regs_struct *regs)
{
	return cpu_put_set(tid, NT_PRSTATUS, regs, sizeof(*regs));
}

static bool is_svc(pid_t tid, uintptr_t addr)
{
	return (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, addr, NULL) == SVC_0;
}

static bool is_live(pid_t tid, long set, struct sve_header *header)
{
	return cpu_get_set(tid, set, header, sizeof(*header)) && header->flags & SVE_IS_LIVE;
}

struct cpu_view cpu_read_view(pid_t tid)
{
	struct cpu_view view = { .place = CPU_UNUSABLE };
	struct user_regs_struct regs;
	struct sve_header header;

	/* A system call would end SME's streaming mode. */
	if (!get_regs(tid, &regs) || is_live(tid, SET_STREAMING_SVE, &header))
		return view;
	view = (struct cpu_view){ CPU_IN_CODE, regs.pc, regs.sp, 0, false, (long)regs.regs[8] };
	cpu_get_set(tid, NT_ARM_TLS, &view.thread_pointer, sizeof(view.thread_pointer));
	if (is_svc(tid, regs.pc)) {
		view.needs_restart = view.call_number == SYS_nanosleep ||
				     view.call_number == SYS_clock_nanosleep ||
				     view.call_number == SYS_futex;
		view.place = view.needs_restart || view.call_number == SYS_restart_syscall ?
				     CPU_IN_TIMED_CALL :
				     CPU_IN_CALL;
	} else if (is_svc(tid, regs.pc - 4)) {
		view.place = CPU_IN_CALL;
	}
	return view;
}

/* close() has done its work even when it fails. */
bool cpu_restart_call(pid_t tid, const struct thread_call *before)
{
	struct user_regs_struct regs;

	if (!before || !get_regs(tid, &regs) || (long)regs.regs[0] != -EINTR ||
	    regs.pc != before->pc || regs.sp != before->sp ||
	    (long)regs.regs[8] != before->number || before->number == SYS_close ||
	    memcmp(regs.regs + 1, before->args + 1, 5 * sizeof(regs.regs[0])) != 0)
		return false;
	regs.regs[0] = before->args[0];
	regs.pc -= 4;
	return put_regs(tid, &regs);
}

bool cpu_will_repeat(pid_t tid, const struct thread_call *call)
{
	struct user_regs_struct regs;

	return get_regs(tid, &regs) && (long)regs.regs[8] == call->number &&
	       regs.pc == call->pc - 4 && regs.sp == call->sp &&
	       !memcmp(regs.regs + 2, call->args + 2, 3 * sizeof(regs.regs[0]));
}

void cpu_set_argument(pid_t tid, int index, uint64_t value)
{
	struct user_regs_struct regs;

	if (!get_regs(tid, &regs))
		return;
	regs.regs[index] = value;
	put_regs(tid, &regs);
}

/* A system call keeps the other registers, but clears what SVE adds to them. */
bool cpu_save(pid_t tid, struct cpu_state *state)
{
	struct sve_header header;

	state->vectors_len = 0;
	if (is_live(tid, SET_SVE, &header)) {
		state->vectors_len = hp_round_up(header.size, 16);
		if (state->vectors_len > CPU_MAX_VECTORS ||
		    !cpu_get_set(tid, SET_SVE, state->vectors, state->vectors_len))
			return false;
	}
	return get_regs(tid, &state->regs);
}

bool cpu_restore(pid_t tid, const struct cpu_state *state)
{
	return (!state->vectors_len ||
		cpu_put_set(tid, SET_SVE, state->vectors, state->vectors_len)) &&
	       put_regs(tid, &state->regs);
}

static bool write_records(pid_t tid, const struct cpu_state *state, unsigned char *to, size_t room)
{
	struct fpsimd_record fpsimd = { .magic = FPSIMD_RECORD, .size = sizeof(fpsimd) };
	struct user_fpsimd_struct plain;
	struct sve_header header;
	struct sve_record sve;
	size_t len;

	if (!cpu_get_set(tid, NT_PRFPREG, &plain, sizeof(plain)))
		return false;
	fpsimd.fpsr = plain.fpsr;
	fpsimd.fpcr = plain.fpcr;
	memcpy(fpsimd.vectors, plain.vregs, sizeof(fpsimd.vectors));
	memcpy(to, &fpsimd, sizeof(fpsimd));
	if (!state->vectors_len)
		return true;
	/* 32 vectors and 17 predicates, laid out as in the register set. Zeros end the list. */
	memcpy(&header, state->vectors, sizeof(header));
	len = (size_t)header.vector_len * 32 + (size_t)header.vector_len / 8 * 17;
	sve = (struct sve_record){
		SVE_RECORD, hp_round_up(sizeof(sve) + len, 16), header.vector_len, { 0 }
	};
	if (sizeof(fpsimd) + sve.size + 16 > room)
		return false;
	memcpy(to + sizeof(fpsimd), &sve, sizeof(sve));
	memcpy(to + sizeof(fpsimd) + sizeof(sve), state->vectors + sizeof(header), len);
	return true;
}

bool cpu_make_frame(pid_t tid, const struct cpu_state *state, uint64_t mask, long call_number,
		    const struct cpu_gadgets *gadgets, uintptr_t top, struct cpu_frame *frame)
{
	struct signal_frame *content = (struct signal_frame *)frame->bytes;
	mcontext_t *context = &content->context.uc_mcontext;

	(void)gadgets;
	frame->len = sizeof(*content);
	frame->at = hp_round_down(top - frame->len, 16);
	memset(content, 0, sizeof(*content));
	content->context.uc_stack.ss_flags = CPU_KEEP_SIGNAL_STACK;
	memcpy(&content->context.uc_sigmask, &mask, sizeof(mask));
	memcpy(context->regs, state->regs.regs, sizeof(context->regs));
	context->sp = state->regs.sp;
	context->pc = state->regs.pc;
	context->pstate = state->regs.pstate;
	/* rt_sigreturn forgets the rest of a timeout, so the call has to begin again. */
	if (context->regs[8] == SYS_restart_syscall)
		context->regs[8] = call_number;
	return write_records(tid, state, context->__reserved, sizeof(context->__reserved));
}

bool cpu_set_up_call(pid_t tid, const struct cpu_state *state, const struct cpu_gadgets *gadgets,
		     uintptr_t frame_at, long number, const long args[6])
{
	struct user_regs_struct regs = state->regs;

	memcpy(regs.regs, args, 6 * sizeof(args[0]));
	regs.regs[8] = number;
	regs.regs[30] = gadgets->at[GADGET_SIGRETURN];
	regs.sp = frame_at;
	regs.pc = gadgets->at[GADGET_CALL];
	regs.pstate &= ~PSTATE_BTYPE;
	return put_regs(tid, &regs);
}

long cpu_result(pid_t tid)
{
	struct user_regs_struct regs;

	return get_regs(tid, &regs) ? (long)regs.regs[0] : -ESRCH;
}
#endif
