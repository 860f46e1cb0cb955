/*
 * HP_STUB(name) exports a function that asks choose_name(), with the same arguments, for the
 * address of a function, and then jumps to that. The function that it reaches sees the program's
 * own registers, stack and return address, as if there were no hook.
 */
#ifndef HP_STUB_H
#define HP_STUB_H

/* clang-format off */
#if defined(__x86_64__)
#define HP_PUSH(reg) "push %" #reg "\n .cfi_adjust_cfa_offset 8\n"
#define HP_POP(reg) "pop %" #reg "\n .cfi_adjust_cfa_offset -8\n"
#define HP_STUB_BODY(chooser)							\
	"endbr64\n"								\
	HP_PUSH(rax) HP_PUSH(rdi) HP_PUSH(rsi) HP_PUSH(rdx) HP_PUSH(rcx) HP_PUSH(r8) HP_PUSH(r9) \
	"call " chooser "\n"							\
	"mov %rax, %r11\n"							\
	HP_POP(r9) HP_POP(r8) HP_POP(rcx) HP_POP(rdx) HP_POP(rsi) HP_POP(rdi) HP_POP(rax) \
	"jmp *%r11\n"
#else
#define HP_STUB_BODY(chooser)							\
	"hint 34\n" /* bti c */							\
	"stp x30, x0, [sp, -64]!\n"						\
	".cfi_def_cfa_offset 64\n .cfi_offset x30, -64\n"			\
	"stp x1, x2, [sp, 16]\n stp x3, x4, [sp, 32]\n stp x5, x6, [sp, 48]\n"	\
	"bl " chooser "\n"							\
	"mov x16, x0\n"								\
	"ldp x1, x2, [sp, 16]\n ldp x3, x4, [sp, 32]\n ldp x5, x6, [sp, 48]\n"	\
	"ldp x30, x0, [sp], 64\n"						\
	".cfi_def_cfa_offset 0\n .cfi_restore x30\n"				\
	"br x16\n"
#endif

#define HP_STUB(name)							\
	__asm__(".pushsection .text\n .balign 16\n"			\
		".globl " #name "\n .type " #name ", %function\n"	\
		#name ":\n .cfi_startproc\n"				\
		HP_STUB_BODY("choose_" #name)				\
		".cfi_endproc\n .size " #name ", . - " #name "\n .popsection\n")
/* clang-format on */

#define HP_CHOOSER __attribute__((used)) static void *

#endif
