#include "libhp/base/lock.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/auxv.h>

#include "libhp/base/span.h"
#include "libhp/base/sys.h"

#define RETRY_US 100
#define STACK_SIZE 65536 /* we use up to 40 KiB, and a handler for SIGSYS may run on top */
#define VALGRIND_NEW_STACK 0x1501
#define BIT(signal) ((uint64_t)1 << ((signal)-1))

/* The holder's PID. A child made by a raw clone() has another, so it sees the lock as free. */
static atomic_int holder;
static _Atomic uintptr_t stack_end;
static uintptr_t caller_stack;

/* Calls @work(@context) with the stack pointer at @end. Debuggers can unwind through it. */
__attribute__((visibility("hidden"))) void hp_call_on_stack(void *context, void (*work)(void *),
							    uintptr_t end);
/* clang-format off */
__asm__(".pushsection .text\n .balign 16\n .type hp_call_on_stack, %function\n"
	".globl hp_call_on_stack\n .hidden hp_call_on_stack\n hp_call_on_stack:\n .cfi_startproc\n"
	HP_BY_ARCH("push %rbp\n .cfi_def_cfa_offset 16\n .cfi_offset rbp, -16\n"
		   "mov %rsp, %rbp\n .cfi_def_cfa_register rbp\n"
		   "mov %rdx, %rsp\n call *%rsi\n leave\n .cfi_def_cfa rsp, 8\n",
		   "stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n"
		   ".cfi_offset x29, -16\n .cfi_offset x30, -8\n"
		   "mov x29, sp\n .cfi_def_cfa_register x29\n"
		   "mov sp, x2\n blr x1\n mov sp, x29\n ldp x29, x30, [sp], 16\n"
		   ".cfi_def_cfa sp, 0\n .cfi_restore x29\n .cfi_restore x30\n")
	"ret\n .cfi_endproc\n .size hp_call_on_stack, . - hp_call_on_stack\n .popsection\n");
/* clang-format on */

/* Valgrind would take the switch for a large frame. On a real CPU these rotations do nothing. */
static void tell_valgrind(uintptr_t end)
{
	uintptr_t request[6] = { VALGRIND_NEW_STACK, end - STACK_SIZE, end };
	register uintptr_t *in __asm__(HP_BY_ARCH("rax", "x4")) = request;
	register uintptr_t out __asm__(HP_BY_ARCH("rdx", "x3")) = 0;

	__asm__ volatile(HP_BY_ARCH("rol $3, %%rdi; rol $13, %%rdi; rol $61, %%rdi; rol $51, %%rdi;"
				    "xchg %%rbx, %%rbx",
				    "ror x12, x12, 3; ror x12, x12, 13; ror x12, x12, 51;"
				    "ror x12, x12, 61; orr x10, x10, x10")
			 : "+r"(out)
			 : "r"(in)
			 : "cc", "memory");
}

static void map_stack(void)
{
	size_t guard = getauxval(AT_PAGESZ);
	long start = hp_sys(mmap, 0, guard + STACK_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);

	if (start < 0)
		return;
	hp_sys(mprotect, start, guard, PROT_NONE);
	stack_end = start + guard + STACK_SIZE;
	tell_valgrind(stack_end);
}

bool hp_lock_run(void (*work)(void *context), void *context)
{
	/* The kernel kills a process that raises one of these while it is blocked. */
	uint64_t blocked = ~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGTRAP) |
			     BIT(SIGSYS));
	uint64_t former = UINT64_MAX;
	uintptr_t here = (uintptr_t)__builtin_frame_address(0), end;
	int self;

	if (stack_end - here < STACK_SIZE) {
		work(context);
		return true;
	}
	hp_sys(rt_sigprocmask, SIG_BLOCK, &blocked, &former, sizeof(blocked));
	self = hp_sys(getpid, 0);
	while (atomic_exchange(&holder, self) == self)
		hp_sys_sleep_us(RETRY_US);
	if (!stack_end)
		map_stack();
	end = stack_end;
	caller_stack = here;
	if (end)
		hp_call_on_stack(context, work, end);
	holder = 0;
	/* SIGKILL can never be blocked, so a mask of all ones means that the call failed. */
	if (former != UINT64_MAX)
		hp_sys(rt_sigprocmask, SIG_SETMASK, &former, 0, sizeof(former));
	return end;
}

uintptr_t hp_lock_caller_stack(void)
{
	return caller_stack;
}

void hp_lock_reset(void)
{
	if (holder)
		holder = 0;
}
