#include "libhp/base/sys.h"

static bool is_memfd_forbidden;

/*
 * Fills the free numbers below 3, and sets a bit in *@covers for each. Reading or writing such a
 * descriptor fails just as it did before. 0 or a negative errno.
 */
static int cover_stdio(unsigned int *covers)
{
	int fd;

	*covers = 0;
	while ((fd = hp_sys(openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		*covers |= 1U << fd;
	hp_sys_close(fd);
	return fd < 0 ? fd : 0;
}

/* Returns the new @fd, unless the program has freed a low number just before we got it. */
static int uncover_stdio(unsigned int covers, int fd)
{
	if (fd >= 0 && fd <= STDERR_FILENO) {
		hp_sys_close(fd);
		fd = -EMFILE;
	}
	/* The program may have put a file of its own there with dup2(). */
	for (int cover = 0; cover <= STDERR_FILENO; cover++)
		if (covers & 1U << cover && hp_sys(fcntl, cover, F_GETFL) & O_PATH)
			hp_sys_close(cover);
	return fd;
}

int hp_sys_create(int dir, const char *path, int flags, mode_t mode)
{
	unsigned int covers;
	int err = cover_stdio(&covers);

	flags |= O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
	return uncover_stdio(covers, err ? err : hp_sys(openat, dir, path, flags, mode));
}

int hp_sys_memfd(const char *name, unsigned int flags)
{
	unsigned int covers = 0;
	int err = is_memfd_forbidden ? -EPERM : cover_stdio(&covers);

	flags |= HP_MFD_CLOEXEC;
	return uncover_stdio(covers, err ? err : hp_sys(memfd_create, name, flags));
}

void hp_sys_forbid_memfd(void)
{
	is_memfd_forbidden = true;
}
