/*
 * dlopen, dlmopen and dlsym, for the loads that __gmon_start__ does not announce: objects without
 * _init, programs built with -pg, and other namespaces.
 *
 * glibc takes RUNPATH, $ORIGIN and RTLD_NEXT from the return address, so these cannot be plain
 * wrappers. Each is a stub that asks a chooser where to go, then jumps there with the caller's own
 * return address. A wrapper is chosen only where the caller cannot matter; otherwise the new
 * objects wait for the dlsym() that follows.
 */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "preload/preload.h"

/* clang-format off */
#if defined(__x86_64__)
#define STUB_BODY(chooser)			\
	"endbr64\n"				\
	"push %rdi\n .cfi_adjust_cfa_offset 8\n"	\
	"push %rsi\n .cfi_adjust_cfa_offset 8\n"	\
	"push %rdx\n .cfi_adjust_cfa_offset 8\n"	\
	"call " chooser "\n"			\
	"pop %rdx\n .cfi_adjust_cfa_offset -8\n"	\
	"pop %rsi\n .cfi_adjust_cfa_offset -8\n"	\
	"pop %rdi\n .cfi_adjust_cfa_offset -8\n"	\
	"jmp *%rax\n"
#else
#define STUB_BODY(chooser)			\
	"hint 34\n" /* bti c */			\
	"stp x30, x0, [sp, -32]!\n"		\
	".cfi_def_cfa_offset 32\n .cfi_offset x30, -32\n" \
	"stp x1, x2, [sp, 16]\n"		\
	"bl " chooser "\n"			\
	"mov x16, x0\n"				\
	"ldp x1, x2, [sp, 16]\n"		\
	"ldp x30, x0, [sp], 32\n"		\
	".cfi_def_cfa_offset 0\n .cfi_restore x30\n" \
	"br x16\n"
#endif

#define STUB(name)						\
	__asm__(".pushsection .text\n .balign 16\n"		\
		".globl " #name "\n .type " #name ", %function\n" \
		#name ":\n .cfi_startproc\n"			\
		STUB_BODY("choose_" #name)			\
		".cfi_endproc\n .size " #name ", . - " #name "\n .popsection\n")
/* clang-format on */

#define CHOOSER __attribute__((used)) static void *

static _Atomic bool has_namespaces;

/* Before glibc 2.34, a program without libdl may find our symbol where it would have found none. */
static void *absent(void)
{
	return NULL;
}

static bool depends_on_caller(const char *file)
{
	return !file || !*strchrnul(file, '/') || *strchrnul(file, '$');
}

static void after_load(void *handle)
{
	int saved_errno = errno;

	if (hp_preload_is_behind)
		hp_preload_catch_up(0);
	if (has_namespaces && handle)
		hp_scan_namespace(hp_preload_scan, handle);
	errno = saved_errno;
}

/* Whatever is new at the next __gmon_start__ then belongs to this load, and has not run yet. */
static void before_load(void)
{
	hp_preload_catch_up(0);
	hp_preload_is_behind = true;
}

static void *wrap_dlopen(const char *file, int mode)
{
	void *handle = HP_NEXT(dlopen, absent)(file, mode);

	after_load(NULL);
	return handle;
}

CHOOSER choose_dlopen(const char *file)
{
	if (hp_preload_scan) {
		before_load();
		if (!depends_on_caller(file))
			return wrap_dlopen;
	}
	return HP_NEXT(dlopen, absent);
}
STUB(dlopen);

#ifdef __GLIBC__
static void *wrap_dlmopen(Lmid_t space, const char *file, int mode)
{
	void *handle = HP_NEXT(dlmopen, absent)(space, file, mode);

	after_load(handle);
	return handle;
}

CHOOSER choose_dlmopen(Lmid_t space, const char *file)
{
	if (hp_preload_scan) {
		if (space != LM_ID_BASE)
			has_namespaces = true;
		before_load();
		if (!depends_on_caller(file))
			return wrap_dlmopen;
	}
	return HP_NEXT(dlmopen, absent);
}
STUB(dlmopen);
#endif

/* Allocators and sanitizers look up RTLD_NEXT while they start; only a real handle means a load. */
CHOOSER choose_dlsym(void *handle)
{
	if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && hp_preload_scan)
		after_load(handle);
	return HP_NEXT(dlsym, absent);
}
STUB(dlsym);
