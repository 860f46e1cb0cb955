#include "hugepagectl/proc/waits.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <termios.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/proc.h"
#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define RECENT_MS 500 /* for so long, what a thread was seen to do still counts */
#define WATCH_MS 20
#define WATCH_INTERVAL_US 500

/* Newer than our oldest headers. */
#define NR_IO_PGETEVENTS HP_BY_ARCH(333, 292)
#define NR_IO_URING_ENTER 426
#define NR_CLONE3 435
#define NR_EPOLL_PWAIT2 441
#define NR_FUTEX_WAITV 449
#define NR_FUTEX_WAIT 455
#define RING_HAS_TIMEOUT 8 /* IORING_ENTER_EXT_ARG */

/* clang-format off */
static const long resuming_calls[] = {
	CALL_NONE,
	/* They wait for one event, and begin again by themselves. */
	SYS_futex, NR_FUTEX_WAITV, NR_FUTEX_WAIT, SYS_nanosleep, SYS_clock_nanosleep,
	SYS_restart_syscall, SYS_rt_sigsuspend, SYS_ppoll, SYS_pselect6, SYS_wait4, SYS_waitid,
	SYS_flock, SYS_fcntl, SYS_openat, SYS_msgrcv, SYS_msgsnd, SYS_mq_timedreceive,
	SYS_mq_timedsend,
	/* They finish before the thread stops. */
	SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_madvise, SYS_brk, SYS_clone, NR_CLONE3,
	SYS_execve, SYS_exit, SYS_exit_group, SYS_fsync, SYS_fdatasync, SYS_newfstatat, SYS_fstat,
#ifdef __x86_64__
	SYS_pause, SYS_poll, SYS_select, SYS_open, SYS_vfork,
#endif
};

/* A thread that makes these may be in the middle of a stream of them. */
static const long streaming_calls[] = {
	SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_write, SYS_writev,
	SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_sendto,
	SYS_sendmsg, SYS_sendmmsg, SYS_sendfile, SYS_splice, SYS_vmsplice, SYS_tee, SYS_ioctl,
	SYS_copy_file_range, SYS_io_getevents, NR_IO_PGETEVENTS, NR_IO_URING_ENTER,
};
/* clang-format on */

static bool is_among(long number, const long *calls, size_t count)
{
	while (count && calls[count - 1] != number)
		count--;
	return count;
}

static enum wait_kind needs_restart(bool has_timeout)
{
	return has_timeout ? WAIT_TIMED : WAIT_NEEDS_RESTART;
}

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

/* A read from a socket or a terminal is safe if it returns as soon as it has a byte, or a line. */
static enum wait_kind kind_of_read(struct thread thread, int number, const struct stat *file)
{
	int fd = copy_descriptor(thread, number, file), min_bytes = 0;
	struct timeval timeout = { 0 };
	struct termios mode;

	if (fd < 0)
		return S_ISSOCK(file->st_mode) ? WAIT_MAY_BE_TIMED : WAIT_UNSAFE;
	if (S_ISSOCK(file->st_mode)) {
		getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &min_bytes,
			   &(socklen_t){ sizeof(min_bytes) });
		getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, &(socklen_t){ sizeof(timeout) });
	} else if (!tcgetattr(fd, &mode)) {
		min_bytes = mode.c_lflag & ICANON ? 1 : MAX(mode.c_cc[VMIN], 1);
		timeout.tv_usec = !(mode.c_lflag & ICANON) && !mode.c_cc[VMIN];
	}
	close(fd);
	return min_bytes == 1 ? needs_restart(timeout.tv_sec || timeout.tv_usec) : WAIT_UNSAFE;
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
 * A @call that waits on a descriptor is safe if it cannot have done a part of its transfer.
 * @nr_written is SIZE_MAX for a write of unknown length, and 0 for a read.
 */
static enum wait_kind kind_of_transfer(struct thread thread, const struct thread_call *call,
				       size_t nr_written)
{
	int fd = (int)call->args[0];
	char link[64];
	struct stat st;

	snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread.tid, fd);
	if (is_event_source(link))
		return WAIT_RESUMES;
	/* A wait for the disk cannot be interrupted, and so is not state S. */
	if (stat(link, &st) || S_ISREG(st.st_mode) || S_ISBLK(st.st_mode))
		return thread_state(thread.pid, thread.tid) != 'S' ? WAIT_RESUMES : WAIT_UNSAFE;
	if (S_ISFIFO(st.st_mode))
		return nr_written <= PIPE_BUF ? WAIT_RESUMES : WAIT_UNSAFE;
	return nr_written ? WAIT_UNSAFE : kind_of_read(thread, fd, &st);
}

/* The kernel's threads for io_uring have no program counter; wchan shows where they sleep. */
static bool is_idle_io_thread(struct thread thread)
{
	char place[32];

	proc_read(thread.pid, thread.tid, "wchan", place, sizeof(place));
	return hp_string_starts(place, "io_wq") || hp_string_starts(place, "io_sq_thread");
}

int waits_timeout_ms(const struct thread_call *call)
{
	bool is_epoll = call->number == SYS_epoll_pwait;

#ifdef __x86_64__
	is_epoll |= call->number == SYS_epoll_wait;
#endif
	return is_epoll ? (int)call->args[3] : 0;
}

int waits_timeout_index(const struct thread_call *call)
{
	if (call->number == SYS_rt_sigtimedwait)
		return 2;
	if (call->number == SYS_semtimedop || call->number == NR_EPOLL_PWAIT2)
		return 3;
	return call->number == SYS_io_getevents || call->number == NR_IO_PGETEVENTS ? 4 : 0;
}

static enum wait_kind kind_of_call(struct thread thread, const struct thread_call *call)
{
	const uint64_t *args = call->args;

	if (is_among(call->number, resuming_calls, HP_ARRAY_SIZE(resuming_calls)))
		return WAIT_RESUMES;
	if (waits_timeout_ms(call))
		return needs_restart(waits_timeout_ms(call) > 0);
	switch (call->number) {
	case SYS_semop:
		return WAIT_NEEDS_RESTART;
	case SYS_rt_sigtimedwait:
	case SYS_semtimedop:
	case NR_EPOLL_PWAIT2:
		return needs_restart(args[waits_timeout_index(call)]);
	case SYS_accept:
	case SYS_accept4:
	case SYS_read:
	case SYS_readv:
	case SYS_pread64:
	case SYS_preadv:
	case SYS_preadv2:
		return kind_of_transfer(thread, call, 0);
	case SYS_recvfrom:
		return args[3] & MSG_WAITALL ? WAIT_UNSAFE : kind_of_transfer(thread, call, 0);
	case SYS_recvmsg:
		return args[2] & MSG_WAITALL ? WAIT_UNSAFE : kind_of_transfer(thread, call, 0);
	case SYS_recvmmsg:
		if (args[3] & MSG_WAITALL || !(args[3] & MSG_WAITFORONE || (uint32_t)args[2] == 1))
			return WAIT_UNSAFE;
		return kind_of_transfer(thread, call, 0);
	case SYS_write:
	case SYS_pwrite64:
		return kind_of_transfer(thread, call, args[2]);
	case SYS_writev:
	case SYS_pwritev:
	case SYS_pwritev2:
		return kind_of_transfer(thread, call, SIZE_MAX);
	case SYS_io_getevents:
	case NR_IO_PGETEVENTS:
		return args[1] <= 1 ? needs_restart(args[4]) : WAIT_UNSAFE;
	case NR_IO_URING_ENTER:
		if (!(uint32_t)args[1] && (uint32_t)args[2] <= 1)
			return needs_restart(args[3] & RING_HAS_TIMEOUT);
		return is_idle_io_thread(thread) ? WAIT_RESUMES : WAIT_UNSAFE;
	default:
		return !call->pc && is_idle_io_thread(thread) ? WAIT_RESUMES : WAIT_UNSAFE;
	}
}

void waits_free(struct waits *waits)
{
	map_free(&waits->counts_until);
	map_free(&waits->timed_sockets);
}

static size_t now_ms(void)
{
	return hp_sys_now_us(CLOCK_MONOTONIC) / 1000;
}

static size_t *counts_until(struct waits *waits, struct thread thread, enum wait_kind kind)
{
	return map_at(&waits->counts_until, "%d %d", thread.tid, (int)kind);
}

enum wait_kind waits_recall(struct waits *waits, struct thread thread)
{
	enum wait_kind kind = WAIT_UNSAFE;

	while (kind < WAIT_RUNNING && *counts_until(waits, thread, kind) <= now_ms())
		kind++;
	return kind;
}

enum wait_kind waits_look(struct waits *waits, struct thread thread, struct thread_call *call)
{
	enum wait_kind kind;

	thread_call_read(thread.pid, thread.tid, call);
	if (call->number == CALL_RUNNING)
		return waits_recall(waits, thread);
	kind = kind_of_call(thread, call);
	if (kind == WAIT_UNSAFE) {
		char state = thread_state(thread.pid, thread.tid);

		/* It has ended, or is stopped already. */
		if (strchr("ZXTt", state))
			return WAIT_RESUMES;
		/* A short wait for the disk, as in rename(), says nothing of the next moment. */
		if (state != 'S' && (state != 'R' || !is_among(call->number, streaming_calls,
							       HP_ARRAY_SIZE(streaming_calls))))
			return WAIT_UNSAFE;
	}
	if (kind < WAIT_RUNNING)
		*counts_until(waits, thread, kind) = now_ms() + RECENT_MS;
	return kind;
}

/* A program with a handler expects the signal, in any thread that has not blocked it. */
bool waits_may_end_by_child(struct waits *waits, struct thread thread, const struct thread *threads,
			    size_t count)
{
	size_t *parent_until = map_at(&waits->counts_until, "%d parent", thread.tid);
	struct proc_status status;
	char first[2];

	/* Not all kernels list them. One that just had a child may be in fork() again now. */
	if (!proc_read(thread.pid, thread.tid, "children", first, sizeof(first)) || *first)
		*parent_until = now_ms() + RECENT_MS;
	if (*parent_until <= now_ms())
		return false;
	proc_status_read(thread.pid, thread.tid, &status);
	if (strtoull(proc_status_text(&status, "SigCgt"), NULL, 16) >> (SIGCHLD - 1) & 1)
		return false;
	for (const struct thread *other = threads; other < threads + count; other++)
		if (other->pid == thread.pid && other->tid != thread.tid &&
		    waits_recall(waits, *other) < WAIT_RUNNING)
			return true;
	return false;
}

void waits_watch(struct waits *waits, const struct thread *threads, size_t count)
{
	size_t end = now_ms() + WATCH_MS;
	bool has_running = true;
	struct thread_call call;

	while (has_running && now_ms() < end) {
		has_running = false;
		for (size_t i = 0; i < count; i++) {
			waits_look(waits, threads[i], &call);
			has_running |= call.number == CALL_RUNNING;
		}
		if (has_running)
			hp_sys_sleep_us(WATCH_INTERVAL_US);
	}
}
