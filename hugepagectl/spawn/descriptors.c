#include "hugepagectl/spawn/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void descriptors_fill_standard(void)
{
	/*
	 * open() takes the lowest free number. stdout is opened read-only, so that writes to a
	 * closed stdout still fail.
	 */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", (fd == STDERR_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

/* All of our own have FD_CLOEXEC, and one that came through exec cannot have it. */
static bool is_inherited(int fd)
{
	return fcntl(fd, F_GETFD) == 0;
}

static bool is_file(int fd, const char *path)
{
	struct stat opened, named;

	return path && !fstat(fd, &opened) && !stat(path, &named) &&
	       opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/*
 * A lock from fcntl() or lockf() survives exec but does not pass to a child, so we have to hold it
 * for the command. Unlike F_GETLK, F_OFD_GETLK reports the caller's own locks.
 */
static bool holds_record_lock(int fd)
{
	struct flock lock = { .l_type = F_WRLCK, .l_whence = SEEK_SET };

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK && lock.l_pid == getpid();
}

void descriptors_close_inherited(bool keep_stdout, const char *keep_file)
{
	DIR *list = opendir("/proc/self/fd");
	const struct dirent *entry;

	if (!list)
		return;
	while ((entry = readdir(list))) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (entry->d_name[0] == '.' || fd == STDERR_FILENO ||
		    (fd == STDOUT_FILENO && keep_stdout))
			continue;
		if (is_inherited(fd) && !is_file(fd, keep_file) && !holds_record_lock(fd))
			close(fd);
	}
	closedir(list);
}
