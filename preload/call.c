/* The exported mmap family; syscall(), which reaches the same handlers; and prctl(). */
#undef _FILE_OFFSET_BITS /* it would rename mmap */
#include "preload/call.h"

#include <stdarg.h>
#include <sys/shm.h>

#include "libhp/loader/sandbox.h"
#include "preload/preload.h"
#include "preload/stub.h"

#undef mmap64 /* musl's */

/* NOLINTBEGIN(readability-redundant-declaration): some C libraries lack them */
HP_EXPORT void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off_t offset);
HP_EXPORT int pkey_mprotect(void *addr, size_t len, int prot, int key);
HP_EXPORT int mlock2(const void *addr, size_t len, unsigned int flags);
HP_EXPORT int mseal(void *addr, size_t len, unsigned long flags);
/* NOLINTEND(readability-redundant-declaration) */

/* On both architectures, a function may be called with more integers than it takes. */
typedef long any_fn(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f);
typedef long syscall_fn(long number, long a, long b, long c, long d, long e, long f);

/* An IFUNC resolver may call us before the loader has relocated us. Then we cannot call libc. */
static long syscall_without_libc(long number, long a, long b, long c, long d, long e, long f)
{
	long result = hp_syscall6(number, a, b, c, d, e, f);

	return (unsigned long)result > -4096UL ? -1 : result;
}

static syscall_fn *next_syscall(void)
{
	syscall_fn *next = HP_NEXT(syscall);

	return next ? next : syscall_without_libc;
}

long hp_call_pass(const struct hp_call *call)
{
	const uintptr_t *arg = call->arg;
	long result;

	if (!call->next)
		return next_syscall()(call->number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
	result = ((any_fn *)call->next)(arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
	if (call->number == SYS_mmap || call->number == SYS_mremap || call->number == SYS_shmat)
		return result;
	return (int)result;
}

#define CALL(name, ...) (&(struct hp_call){ SYS_##name, { __VA_ARGS__ }, HP_NEXT(name) })

/*
 * The calls of an allocator skip the handlers, here and in munmap(). After a system call the CPU
 * mispredicts every return, so each function on the stack costs time.
 */
static inline __attribute__((always_inline)) void *
call_mmap(__typeof__(&mmap) next, void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	if (next && (flags & (MAP_ANONYMOUS | MAP_FIXED)) == MAP_ANONYMOUS)
		return (void *)hp_note_mapping((long)next(addr, len, prot, flags, fd, offset), len);
	return (void *)hp_on_mmap(&(struct hp_call){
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
	return hp_on_munmap(&(struct hp_call){ SYS_munmap, { span.start, len }, next });
}

HP_EXPORT void *mremap(void *addr, size_t len, size_t new_len, int flags, ...)
{
	uintptr_t target = 0;
	va_list args;

	va_start(args, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		target = va_arg(args, uintptr_t);
	va_end(args);
	return (void *)hp_on_mremap(CALL(mremap, (uintptr_t)addr, len, new_len, flags, target));
}

HP_EXPORT void *shmat(int id, const void *addr, int flags)
{
	return (void *)hp_on_shmat(CALL(shmat, id, (uintptr_t)addr, flags));
}

HP_EXPORT int mprotect(void *addr, size_t len, int prot)
{
	return hp_on_mprotect(CALL(mprotect, (uintptr_t)addr, len, prot));
}

int pkey_mprotect(void *addr, size_t len, int prot, int key)
{
	return hp_on_mprotect(CALL(pkey_mprotect, (uintptr_t)addr, len, prot, key));
}

int mseal(void *addr, size_t len, unsigned long flags)
{
	return hp_on_mseal(CALL(mseal, (uintptr_t)addr, len, flags));
}

HP_EXPORT int madvise(void *addr, size_t len, int advice)
{
	return hp_on_madvise(CALL(madvise, (uintptr_t)addr, len, advice));
}

/* libc's version bypasses our madvise(). For POSIX_MADV_DONTNEED it does nothing. */
HP_EXPORT int posix_madvise(void *addr, size_t len, int advice)
{
	__typeof__(&posix_madvise) next = HP_NEXT(posix_madvise);
	struct hp_call call = { SYS_madvise, { (uintptr_t)addr, len, advice }, NULL };
	int saved_errno, error;

	if (advice == POSIX_MADV_DONTNEED || !hp_span_len(hp_remapped((uintptr_t)addr, len)))
		return next ? next(addr, len, advice) : 0;
	saved_errno = errno;
	error = hp_on_madvise(&call) ? errno : 0;
	errno = saved_errno;
	return error;
}

HP_EXPORT int mlock(const void *addr, size_t len)
{
	return hp_on_mlock(CALL(mlock, (uintptr_t)addr, len));
}

int mlock2(const void *addr, size_t len, unsigned int flags)
{
	return hp_on_mlock(CALL(mlock2, (uintptr_t)addr, len, flags));
}

HP_EXPORT int munlock(const void *addr, size_t len)
{
	return hp_on_mlock(CALL(munlock, (uintptr_t)addr, len));
}

HP_EXPORT int mlockall(int flags)
{
	return hp_on_mlockall(CALL(mlockall, flags));
}

HP_EXPORT int munlockall(void)
{
	return hp_on_mlockall(CALL(munlockall, 0));
}

static hp_handler_fn *handler_of(long number)
{
	switch (number) {
	case SYS_mmap:
		return hp_on_mmap;
	case SYS_munmap:
		return hp_on_munmap;
	case SYS_mremap:
		return hp_on_mremap;
	case SYS_shmat:
		return hp_on_shmat;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return hp_on_mprotect;
	case SYS_mseal:
		return hp_on_mseal;
	case SYS_mbind:
		return hp_on_mbind;
	case SYS_madvise:
		return hp_on_madvise;
	case SYS_mlock:
	case SYS_mlock2:
	case SYS_munlock:
		return hp_on_mlock;
	case SYS_mlockall:
	case SYS_munlockall:
		return hp_on_mlockall;
	default:
		return NULL;
	}
}

static long wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	return handler_of(number)(&(struct hp_call){ number, { a, b, c, d, e, f }, NULL });
}

/* A stub and not a wrapper, because some calls, such as clone, return on another stack. */
HP_CHOOSER choose_syscall(long number, long a, long b, long c)
{
	if (hp_sandbox_adds_filter(number, a, b, c))
		hp_preload_before_filter();
	return handler_of(number) ? wrap_syscall : next_syscall();
}
HP_STUB(syscall);

static long prctl_without_libc(long option, long a, long b, long c, long d)
{
	return syscall_without_libc(SYS_prctl, option, a, b, c, d, 0);
}

HP_CHOOSER choose_prctl(long option, long a, long b)
{
	void *next = HP_NEXT(prctl);

	if (hp_sandbox_adds_filter(SYS_prctl, option, a, b))
		hp_preload_before_filter();
	return next ? next : (void *)prctl_without_libc;
}
HP_STUB(prctl);
