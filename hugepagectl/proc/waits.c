#include "hugepagectl/proc/waits.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <termios.h>

#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/proc.h"
#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define UNSAFE_MS 500 /* after a thread was seen in a wait that is not known to be safe */
#define WATCH_MS 20
#define WATCH_INTERVAL_US 500

/* Newer than our oldest headers. */
#define NR_IO_PGETEVENTS HP_BY_ARCH(333, 292)
#define NR_IO_URING_ENTER 426
#define NR_CLONE3 435
#define NR_EPOLL_PWAIT2 441
#define NR_FUTEX_WAITV 449
#define NR_FUTEX_WAIT 455

/* clang-format off */
static const long always_safe[] = {
	CALL_NONE,
	/* They wait for one event, and can begin again. */
	SYS_futex, NR_FUTEX_WAITV, NR_FUTEX_WAIT, SYS_nanosleep, SYS_clock_nanosleep,
	SYS_restart_syscall, SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_ppoll, SYS_pselect6,
	SYS_epoll_pwait, NR_EPOLL_PWAIT2, SYS_wait4, SYS_waitid, SYS_accept, SYS_accept4, SYS_flock,
	SYS_fcntl, SYS_openat, SYS_semop, SYS_semtimedop, SYS_msgrcv, SYS_msgsnd, SYS_mq_timedreceive,
	SYS_mq_timedsend,
	/* They finish before the thread stops. */
	SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_madvise, SYS_brk, SYS_clone, NR_CLONE3,
	SYS_execve, SYS_exit, SYS_exit_group, SYS_fsync, SYS_fdatasync, SYS_newfstatat, SYS_fstat,
#ifdef __x86_64__
	SYS_pause, SYS_poll, SYS_select, SYS_epoll_wait, SYS_open, SYS_vfork,
#endif
};
/* clang-format on */

static bool keep_network_class(char *line, void *text)
{
	if (strstr(line, "net_cls") || strstr(line, "net_prio"))
		hp_strbuf_add(text, line);
	return true;
}

/* The kernel gives a socket the network class of whoever receives a descriptor for it. */
static bool has_our_network_class(struct thread thread)
{
	char ours[2 * PATH_MAX] = "", theirs[sizeof(ours)] = "";

	return !hp_proc_lines(HP_SELF "/cgroup", keep_network_class, &HP_STRBUF(ours)) &&
	       !hp_proc_lines(process_path(thread.tid, "cgroup").text, keep_network_class,
			      &HP_STRBUF(theirs)) &&
	       strcmp(ours, theirs) == 0;
}

/* Our own descriptor for @file, which is @number in @thread; or -1. */
static int copy_descriptor(struct thread thread, int number, const struct stat *file)
{
	struct stat st;
	int pidfd, fd;

	if (S_ISSOCK(file->st_mode) && !has_our_network_class(thread))
		return -1;
	pidfd = process_open_pidfd(thread.pid);
	fd = (int)hp_sys(pidfd_getfd, pidfd, number);
	hp_sys_close(pidfd);
	/* A thread can have a table of descriptors of its own. */
	if (fd >= 0 && !fstat(fd, &st) && st.st_dev == file->st_dev && st.st_ino == file->st_ino)
		return fd;
	hp_sys_close(fd);
	return -1;
}

/* Whether a read from a socket or a terminal returns as soon as it has a byte, or a line. */
static bool reads_at_once(struct thread thread, int number, const struct stat *file)
{
	int fd = copy_descriptor(thread, number, file), min_bytes = 0;
	struct termios mode;

	if (fd < 0)
		return false;
	if (S_ISSOCK(file->st_mode))
		getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &min_bytes,
			   &(socklen_t){ sizeof(min_bytes) });
	else if (!tcgetattr(fd, &mode))
		min_bytes = mode.c_lflag & ICANON ? 1 : MAX(mode.c_cc[VMIN], 1);
	close(fd);
	return min_bytes == 1;
}

/* Each read from these gives whole records, as soon as there is one. */
static bool is_event_source(const char *link)
{
	static const char *const kinds[] = { "[eventfd]", "[timerfd]",	"[signalfd]",
					     "inotify",	  "[fanotify]", "[infinibandevent]" };
	char name[32] = "";

	if (readlink(link, name, sizeof(name) - 1) < 0 || !hp_string_starts(name, "anon_inode:"))
		return false;
	for (size_t i = 0; i < HP_ARRAY_SIZE(kinds); i++)
		if (strcmp(strchr(name, ':') + 1, kinds[i]) == 0)
			return true;
	return false;
}

/*
 * Whether a call that waits on @fd cannot have done a part of its transfer. @nr_written is SIZE_MAX
 * for a write of unknown length, and 0 for a read.
 */
static bool is_all_or_nothing(struct thread thread, int fd, size_t nr_written)
{
	char link[64];
	struct stat st;

	snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread.tid, fd);
	if (is_event_source(link))
		return true;
	if (stat(link, &st))
		return false;
	/* A wait for the disk cannot be interrupted, and so is not state S. */
	if (S_ISREG(st.st_mode) || S_ISBLK(st.st_mode))
		return thread_state(thread.pid, thread.tid) != 'S';
	if (S_ISFIFO(st.st_mode))
		return nr_written <= PIPE_BUF;
	return !nr_written && reads_at_once(thread, fd, &st);
}

/* The kernel's threads for io_uring have no program counter; wchan shows where they sleep. */
static bool is_idle_io_thread(struct thread thread)
{
	char place[32];

	hp_sysroot_field(HP_LIVE, process_path(thread.tid, "wchan").text, "", place, sizeof(place));
	return hp_string_starts(place, "io_wq") || hp_string_starts(place, "io_sq_thread");
}

static bool is_safe_to_interrupt(struct thread thread, const struct thread_call *call)
{
	const uint64_t *args = call->args;

	for (size_t i = 0; i < HP_ARRAY_SIZE(always_safe); i++)
		if (call->number == always_safe[i])
			return true;
	switch (call->number) {
	case SYS_read:
	case SYS_readv:
	case SYS_pread64:
	case SYS_preadv:
	case SYS_preadv2:
		return is_all_or_nothing(thread, (int)args[0], 0);
	case SYS_recvfrom:
		return !(args[3] & MSG_WAITALL) && is_all_or_nothing(thread, (int)args[0], 0);
	case SYS_recvmsg:
		return !(args[2] & MSG_WAITALL) && is_all_or_nothing(thread, (int)args[0], 0);
	case SYS_recvmmsg:
		return (args[3] & MSG_WAITFORONE || (uint32_t)args[2] == 1) &&
		       !(args[3] & MSG_WAITALL) && is_all_or_nothing(thread, (int)args[0], 0);
	case SYS_write:
	case SYS_pwrite64:
		return is_all_or_nothing(thread, (int)args[0], args[2]);
	case SYS_writev:
	case SYS_pwritev:
	case SYS_pwritev2:
		return is_all_or_nothing(thread, (int)args[0], SIZE_MAX);
	case SYS_io_getevents:
	case NR_IO_PGETEVENTS:
		return args[1] <= 1;
	case NR_IO_URING_ENTER:
		return (!(uint32_t)args[1] && (uint32_t)args[2] <= 1) || is_idle_io_thread(thread);
	default:
		return !call->pc && is_idle_io_thread(thread);
	}
}

static size_t now_ms(void)
{
	return hp_sys_now_us(CLOCK_MONOTONIC) / 1000;
}

bool waits_allow_running(struct waits *waits, struct thread thread)
{
	return *map_at(&waits->unsafe_until, "%d", thread.tid) <= now_ms();
}

bool waits_allow_stop(struct waits *waits, struct thread thread, struct thread_call *call)
{
	char state;

	thread_call_read(thread.pid, thread.tid, call);
	if (call->number == CALL_RUNNING)
		return waits_allow_running(waits, thread);
	if (is_safe_to_interrupt(thread, call))
		return true;
	state = thread_state(thread.pid, thread.tid);
	if (state == 'S' || state == 'R')
		*map_at(&waits->unsafe_until, "%d", thread.tid) = now_ms() + UNSAFE_MS;
	/* It has ended, or is stopped already. */
	return strchr("ZXTt", state);
}

void waits_watch(struct waits *waits, const struct thread *threads, size_t count)
{
	size_t end = now_ms() + WATCH_MS;
	bool has_running = true;
	struct thread_call call;

	while (has_running && now_ms() < end) {
		has_running = false;
		for (size_t i = 0; i < count; i++) {
			waits_allow_stop(waits, threads[i], &call);
			has_running |= call.number == CALL_RUNNING;
		}
		hp_sys_sleep_us(WATCH_INTERVAL_US);
	}
}
