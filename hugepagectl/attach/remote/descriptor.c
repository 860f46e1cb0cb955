/*
 * The descriptor goes through a socket. So the process gets the very file that we have checked and
 * locked, even in a container or a chroot where that file has no name.
 */
#include "hugepagectl/attach/remote/descriptor.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "libhp/base/proc.h"
#include "libhp/cache/cache.h"

/* A message of one byte with one descriptor, and all that it points to. */
struct message {
	struct msghdr header;
	struct iovec body;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	char byte;
};

_Static_assert(sizeof(struct message) <= INJECT_SCRATCH_SIZE, "a message fits the scratch memory");

/* An empty message whose pointers are right when it is stored at the address @at. */
static struct message message_at(uintptr_t at)
{
	return (struct message){
		.header = { .msg_iov = (void *)(at + offsetof(struct message, body)),
			    .msg_iovlen = 1,
			    .msg_control = (void *)(at + offsetof(struct message, control)),
			    .msg_controllen = CMSG_SPACE(sizeof(int)) },
		.body = { (void *)(at + offsetof(struct message, byte)), 1 }
	};
}

/* Whether our @fd is the file @number of the directory @name, in the thread's own /proc/TID. */
static bool is_same_file(const struct injector *injector, int fd, const char *name, long number)
{
	struct stat ours, theirs;
	char path[96];

	snprintf(path, sizeof(path), "/proc/%d/%s/%ld", injector->thread->tid, name, number);
	return !fstat(fd, &ours) && !stat(path, &theirs) && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

static long send_to(const struct injector *injector, int socket, int fd)
{
	long ours = hp_sys(pidfd_getfd, injector->remote->pidfd, socket), err = -EBADF;
	struct cmsghdr rights = { .cmsg_len = CMSG_LEN(sizeof(fd)),
				  .cmsg_level = SOL_SOCKET,
				  .cmsg_type = SCM_RIGHTS };
	struct message message = message_at((uintptr_t)&message);

	if (ours < 0)
		return ours;
	memcpy(message.control, &rights, sizeof(rights));
	memcpy(message.control + CMSG_LEN(0), &fd, sizeof(fd));
	if (is_same_file(injector, (int)ours, "fd", socket))
		err = hp_sys(sendmsg, ours, &message.header, MSG_NOSIGNAL);
	close((int)ours);
	return err;
}

static long receive_from(struct injector *injector, int socket)
{
	struct message message = message_at(injector->scratch);
	long err = -EFAULT;
	int number;

	if (remote_write(injector->remote, injector->scratch, &message, sizeof(message)))
		err = inject(injector, recvmsg, socket, injector->scratch, MSG_CMSG_CLOEXEC);
	if (err < 0 || !remote_read(injector->remote, injector->scratch, &message, sizeof(message)))
		return err < 0 ? err : -EFAULT;
	/* The kernel drops a descriptor for which there is no room, or that a policy denies. */
	if (message.header.msg_flags & MSG_CTRUNC ||
	    message.header.msg_controllen < CMSG_LEN(sizeof(int)))
		return -EMFILE;
	memcpy(&number, message.control + CMSG_LEN(0), sizeof(number));
	return number;
}

static long pass_by_socket(struct injector *injector, int fd)
{
	long result = inject(injector, socketpair, AF_UNIX,
			     SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, injector->scratch);
	int ends[2];

	if (result < 0 || !remote_read(injector->remote, injector->scratch, ends, sizeof(ends)))
		return result < 0 ? result : -EFAULT;
	result = send_to(injector, ends[0], fd);
	inject(injector, close, ends[0]);
	if (result >= 0)
		result = receive_from(injector, ends[1]);
	inject(injector, close, ends[1]);
	return result;
}

static long pass_by_name(struct injector *injector, int fd)
{
	char path[48], ours_there[48];
	long number;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
	snprintf(ours_there, sizeof(ours_there), "root/proc/%d/fd", getpid());
	if (!is_same_file(injector, fd, ours_there, fd) ||
	    !remote_write(injector->remote, injector->scratch, path, strlen(path) + 1))
		return -EPERM;
	number = inject(injector, openat, AT_FDCWD, injector->scratch,
			O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (number < 0)
		return number;
	/* An image is in use for as long as it is locked, and the mapping keeps the lock. */
	if (is_same_file(injector, fd, "fd", number) &&
	    (!hp_cache_origin(hp_proc_real_path(path)).is_shared ||
	     !inject(injector, flock, number, LOCK_SH | LOCK_NB)))
		return number;
	inject(injector, close, number);
	return -EPERM;
}

/*
 * Inside a container, pidfd_getfd() is usually denied. But then we can only trace processes of our
 * own user, and those may open our descriptors in /proc.
 */
long descriptor_pass(struct injector *injector, int fd)
{
	bool has_getfd = injector->remote->pidfd >= 0 &&
			 hp_sys(pidfd_getfd, injector->remote->pidfd, -1) == -EBADF;

	return has_getfd ? pass_by_socket(injector, fd) : pass_by_name(injector, fd);
}
