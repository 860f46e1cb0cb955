/* What differs between x86-64 and arm64, for a thread that we have stopped with ptrace. */
#ifndef HUGEPAGECTL_ATTACH_TRACE_CPU_H
#define HUGEPAGECTL_ATTACH_TRACE_CPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "hugepagectl/proc/process_state.h"

#define CPU_MAX_VECTORS 12288		      /* bytes; AMX takes the most */
#define CPU_MAX_FRAME (CPU_MAX_VECTORS + 512) /* see inject.h */
#define CPU_RED_ZONE 128		      /* below the stack pointer, and in use */
#define CPU_KEEP_SIGNAL_STACK 0x40	      /* invalid flags: rt_sigreturn then leaves it alone */
#define CPU_MAX_PATTERN 12

/* A gadget is a few instructions that the process has already. We never write to its code. */
enum cpu_gadget {
	GADGET_CALL,	  /* a system call, and then a return */
	GADGET_SIGRETURN, /* the system call rt_sigreturn */
	NR_GADGETS
};

struct cpu_gadgets {
	uintptr_t at[NR_GADGETS];
};

/* Whether the CPU_MAX_PATTERN @bytes at @addr start that gadget. */
bool cpu_is_gadget(enum cpu_gadget gadget, uintptr_t addr, const unsigned char *bytes);

/* Where a thread is. For our calls, we prefer a thread in a place that comes earlier here. */
enum cpu_place {
	CPU_IN_CALL,
	CPU_IN_TIMED_CALL, /* only the kernel knows how much of its timeout is left */
	CPU_IN_CODE,
	CPU_UNUSABLE
};

struct cpu_view {
	enum cpu_place place;
	uintptr_t pc, sp, thread_pointer;
	/* arm64: the registers keep the rest of a timeout only after the call has restarted. */
	bool needs_restart;
	long call_number;
};

struct cpu_view cpu_read_view(pid_t tid);

/*
 * A few calls, such as epoll_wait(), fail with EINTR after any stop. This makes the thread begin
 * such a call again. arm64 has lost the call's first argument by then, and needs it from @before,
 * which may be NULL. Tells whether it did.
 */
bool cpu_restart_call(pid_t tid, const struct thread_call *before);

/* Whether the thread is about to begin @call again, with the same timeout. */
bool cpu_will_repeat(pid_t tid, const struct thread_call *call);
/* Sets the argument @index of that call, which is from 2 to 4. */
void cpu_set_argument(pid_t tid, int index, uint64_t value);

struct cpu_state {
	struct user_regs_struct regs;
	size_t vectors_len;
	_Alignas(16) unsigned char vectors[CPU_MAX_VECTORS];
};

bool cpu_save(pid_t tid, struct cpu_state *state);
/* Puts back all that a system call may have changed. */
bool cpu_restore(pid_t tid, const struct cpu_state *state);

struct cpu_frame {
	uintptr_t at;
	size_t len;
	_Alignas(16) unsigned char bytes[CPU_MAX_FRAME];
};

/*
 * Makes the signal frame, to be stored below @top, from which rt_sigreturn restores @state and the
 * signal @mask. @call_number is from the first cpu_read_view() of the thread.
 */
bool cpu_make_frame(pid_t tid, const struct cpu_state *state, uint64_t mask, long call_number,
		    const struct cpu_gadgets *gadgets, uintptr_t top, struct cpu_frame *frame);

/* Sets the registers for a system call that returns into rt_sigreturn, with that frame. */
bool cpu_set_up_call(pid_t tid, const struct cpu_state *state, const struct cpu_gadgets *gadgets,
		     uintptr_t frame_at, long number, const long args[6]);
/* What that call has returned; or a negative errno. */
long cpu_result(pid_t tid);

/* For the two files that implement all this. Returns the length that was read, or 0. */
size_t cpu_get_set(pid_t tid, long type, void *buffer, size_t len);
bool cpu_put_set(pid_t tid, long type, const void *buffer, size_t len);

#endif
