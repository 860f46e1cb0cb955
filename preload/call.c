/* The exported mmap family; syscall(), which reaches the same handlers; and prctl(). */
#undef _FILE_OFFSET_BITS /* it would rename mmap */
#include <stdarg.h>
#include <sys/shm.h>

#include "libhp/base/sys.h"
#include "libhp/loader/sandbox.h"
#include "libhp/undo/ranges.h"
#include "preload/filter.h"
#include "preload/memory.h"
#include "preload/stub.h"

#define PR_SET_SECCOMP 22 /* its header would declare prctl() */
#undef mmap64		  /* musl's */

/* NOLINTBEGIN(readability-redundant-declaration): some C libraries lack them */
HP_EXPORT void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off_t offset);
HP_EXPORT int pkey_mprotect(void *addr, size_t len, int prot, int key);
HP_EXPORT int mlock2(const void *addr, size_t len, unsigned int flags);
HP_EXPORT int mseal(void *addr, size_t len, unsigned long flags);
/* NOLINTEND(readability-redundant-declaration) */

#define CALL(name, ...) \
	hp_memory_call(&(struct hp_call){ SYS_##name, { __VA_ARGS__ }, HP_NEXT(name) })

/*
 * The calls of an allocator skip the handlers, here and in munmap(). After a system call the CPU
 * mispredicts every return, so each function on the stack costs time.
 */
static inline __attribute__((always_inline)) void *
call_mmap(__typeof__(&mmap) next, void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	if (next && (flags & (MAP_ANONYMOUS | MAP_FIXED)) == MAP_ANONYMOUS)
		return next(addr, len, prot, flags, fd, offset);
	return (void *)hp_memory_call(&(struct hp_call){
		SYS_mmap, { (uintptr_t)addr, len, prot, flags, fd, offset }, next });
}

HP_EXPORT void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	return call_mmap(HP_NEXT(mmap), addr, len, prot, flags, fd, offset);
}

void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	return call_mmap(HP_NEXT(mmap64), addr, len, prot, flags, fd, offset);
}

HP_EXPORT int munmap(void *addr, size_t len)
{
	__typeof__(&munmap) next = HP_NEXT(munmap);
	struct hp_span span = { (uintptr_t)addr, (uintptr_t)addr + len };

	if (next && hp_span_len(span) && !hp_ranges_touch(span))
		return next(addr, len);
	return hp_memory_call(&(struct hp_call){ SYS_munmap, { span.start, len }, next });
}

HP_EXPORT void *mremap(void *addr, size_t len, size_t new_len, int flags, ...)
{
	uintptr_t target = 0;
	va_list args;

	va_start(args, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		target = va_arg(args, uintptr_t);
	va_end(args);
	return (void *)CALL(mremap, (uintptr_t)addr, len, new_len, flags, target);
}

HP_EXPORT void *shmat(int id, const void *addr, int flags)
{
	return (void *)CALL(shmat, id, (uintptr_t)addr, flags);
}

HP_EXPORT int mprotect(void *addr, size_t len, int prot)
{
	return CALL(mprotect, (uintptr_t)addr, len, prot);
}

int pkey_mprotect(void *addr, size_t len, int prot, int key)
{
	return CALL(pkey_mprotect, (uintptr_t)addr, len, prot, key);
}

int mseal(void *addr, size_t len, unsigned long flags)
{
	return CALL(mseal, (uintptr_t)addr, len, flags);
}

HP_EXPORT int madvise(void *addr, size_t len, int advice)
{
	return CALL(madvise, (uintptr_t)addr, len, advice);
}

/* libc's version bypasses our madvise(). For POSIX_MADV_DONTNEED it does nothing. */
HP_EXPORT int posix_madvise(void *addr, size_t len, int advice)
{
	__typeof__(&posix_madvise) next = HP_NEXT(posix_madvise);
	struct hp_call call = { SYS_madvise, { (uintptr_t)addr, len, advice }, NULL };
	int saved_errno, error;

	if (advice == POSIX_MADV_DONTNEED ||
	    !hp_ranges_touch((struct hp_span){ call.arg[0], call.arg[0] + len }))
		return next ? next(addr, len, advice) : 0;
	saved_errno = errno;
	error = hp_memory_call(&call) ? errno : 0;
	errno = saved_errno;
	return error;
}

HP_EXPORT int mlock(const void *addr, size_t len)
{
	return CALL(mlock, (uintptr_t)addr, len);
}

int mlock2(const void *addr, size_t len, unsigned int flags)
{
	return CALL(mlock2, (uintptr_t)addr, len, flags);
}

HP_EXPORT int munlock(const void *addr, size_t len)
{
	return CALL(munlock, (uintptr_t)addr, len);
}

HP_EXPORT int mlockall(int flags)
{
	return CALL(mlockall, flags);
}

static long wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	return hp_memory_call(&(struct hp_call){ number, { a, b, c, d, e, f }, NULL });
}

static long wrap_filter(long number, long a, long b, long c, long d, long e)
{
	return hp_filter_call(&(struct hp_call){ number, { a, b, c, d, e }, NULL });
}

/* A stub and not a wrapper, because some calls, such as clone, return on another stack. */
HP_CHOOSER choose_syscall(long number, long a, long b, long c)
{
	if (hp_sandbox_adds_filter(number, a, b, c))
		return wrap_filter;
	return hp_memory_handles(number) ? (void *)wrap_syscall : hp_preload_next_syscall();
}
HP_STUB(syscall);

static long wrap_prctl(long option, long a, long b, long c, long d)
{
	struct hp_call call = { SYS_prctl, { option, a, b, c, d }, HP_NEXT(prctl) };

	return hp_sandbox_adds_filter(SYS_prctl, option, a, b) ? hp_filter_call(&call) :
								 hp_call_pass(&call);
}

HP_CHOOSER choose_prctl(long option)
{
	void *next = HP_NEXT(prctl);

	return next && (int)option != PR_SET_SECCOMP ? next : (void *)wrap_prctl;
}
HP_STUB(prctl);
