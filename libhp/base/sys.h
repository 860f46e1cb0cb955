/*
 * System calls without libc. The program may interpose any libc function, from code that is not
 * initialised yet or is being moved; these also leave errno alone and are not cancellation points.
 * Each returns the kernel's result: a negative errno on failure.
 */
#ifndef HP_BASE_SYS_H
#define HP_BASE_SYS_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
#define HP_BY_ARCH(x86_64, arm64) x86_64
#else
#define HP_BY_ARCH(x86_64, arm64) arm64
#endif

/* What older headers lack. */
#ifndef MADV_FREE
#define MADV_FREE 8
#endif
#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif
#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef SYS_statx
#define SYS_statx HP_BY_ARCH(332, 291)
#endif
#ifndef SYS_mlock2
#define SYS_mlock2 HP_BY_ARCH(325, 284)
#endif
#ifndef SYS_pkey_mprotect
#define SYS_pkey_mprotect HP_BY_ARCH(329, 288)
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_process_madvise
#define SYS_process_madvise 440
#endif
#ifndef SYS_mseal
#define SYS_mseal 462
#endif
#define HP_MFD_CLOEXEC 1
#define HP_MFD_HUGETLB 4
/* For mmap() and memfd_create(). The default huge page may be 1 GiB or 512 MiB. */
#define HP_FLAG_HUGE_2MB (21 << 26)

static inline long hp_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
#else
#error "libhp supports x86-64 and arm64"
#endif
}

/* The tests build a runtime with an entry of their own, which fails each call in turn. */
#ifdef HP_SYSCALL_ENTRY
long HP_SYSCALL_ENTRY(long number, long a, long b, long c, long d, long e, long f);
#else
#define HP_SYSCALL_ENTRY hp_syscall6
#endif

#define HP_SYSCALL(number, a, b, c, d, e, f, ...) \
	HP_SYSCALL_ENTRY(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* hp_sys(close, fd) */
#define hp_sys(name, ...) HP_SYSCALL(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

/*
 * These give a descriptor above 2. A daemon may have closed 0, 1 and 2, while its other threads
 * still read and write there.
 */
int hp_sys_create(int dir, const char *path, int flags, mode_t mode);
int hp_sys_memfd(const char *name, unsigned int flags);
/* From now on, hp_sys_memfd() fails. A seccomp filter would kill for it. */
void hp_sys_forbid_memfd(void);

static inline int hp_sys_open(int dir, const char *path, int flags)
{
	return hp_sys_create(dir, path, flags, S_IRUSR);
}

/* Takes a failed open's result too. */
static inline void hp_sys_close(int fd)
{
	if (fd >= 0)
		hp_sys(close, fd);
}

static inline int hp_sys_fstat(int fd, struct stat *st)
{
	*st = (struct stat){ 0 };
	return hp_sys(fstat, fd, st);
}

/* A number that no other live thread has. */
static inline uintptr_t hp_this_thread(void)
{
	return (uintptr_t)&errno;
}

/* 0 when the clock cannot be read. */
static inline int64_t hp_sys_now_us(clockid_t clock)
{
	struct timespec now = { 0 };

	hp_sys(clock_gettime, clock, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline void hp_sys_sleep_us(long us)
{
	struct timespec delay = { .tv_nsec = us * 1000 };

	hp_sys(nanosleep, &delay);
}

/* Whether any page there is locked in memory. On private mappings, msync() does nothing else. */
static inline bool hp_sys_is_locked(uintptr_t addr, size_t len)
{
	return hp_sys(msync, addr, len, MS_INVALIDATE) == -EBUSY;
}

/* Uses a futex wait with a timeout of zero, because every seccomp policy allows that call. */
static inline bool hp_sys_is_readable(uintptr_t addr)
{
	enum {
		WAIT_PRIVATE = 128,
		UNLIKELY_VALUE = 0x5bd1e995
	};
	struct timespec none = { 0 };
	long err = hp_sys(futex, addr & ~(uintptr_t)3, WAIT_PRIVATE, UNLIKELY_VALUE, &none);

	return err == -EAGAIN || err == -ETIMEDOUT || err == -EINTR;
}

#endif
