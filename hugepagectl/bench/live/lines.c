#include "hugepagectl/bench/live/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

/* A process outside the job may have got one of its descriptors, and so hold back the end of file.
 */
#define SECONDS_FOR_THE_REST 2

/* A raw one, which passes every byte as it is. */
static bool open_terminal(int *ours, int *theirs)
{
	struct termios mode;
	struct winsize size;

	*ours = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	*theirs = *ours < 0 || unlockpt(*ours) ?
			  -1 :
			  open(ptsname(*ours), O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (*theirs < 0 || tcgetattr(*theirs, &mode)) {
		close(*ours);
		return false;
	}
	cfmakeraw(&mode);
	tcsetattr(*theirs, TCSANOW, &mode);
	if (!ioctl(STDERR_FILENO, TIOCGWINSZ, &size))
		ioctl(*theirs, TIOCSWINSZ, &size);
	return true;
}

/* Programs write stdout line by line only to a terminal. They never hold stderr back. */
int lines_open(struct lines *lines)
{
	for (int i = 0; i < 2; i++) {
		int ends[2];

		if ((i == 0 || isatty(STDERR_FILENO)) &&
		    open_terminal(&lines->ours[i], &lines->theirs[i]))
			continue;
		if (pipe2(ends, O_CLOEXEC))
			return cli_error("cannot make a pipe: %s", strerror(errno));
		lines->ours[i] = ends[0];
		lines->theirs[i] = ends[1];
	}
	return 0;
}

static void count_lines(struct lines *lines, const char *bytes, size_t len)
{
	double now = hp_now_seconds();

	pthread_mutex_lock(&lines->lock);
	for (size_t i = 0; i < len; i++)
		if (bytes[i] == '\n')
			lines->last_line = (struct reading){ lines->last_line.count + 1, now };
	pthread_mutex_unlock(&lines->lock);
}

/* False at the end of the stream. When the user's end is closed, the lines still count. */
static bool pass_on(struct lines *lines, int from, int to)
{
	char bytes[16384];
	ssize_t len = read(from, bytes, sizeof(bytes)), written = 1;

	if (len > 0)
		count_lines(lines, bytes, len);
	for (ssize_t done = 0; done < len && written > 0; done += written)
		written = write(to, bytes + done, len - done);
	return len > 0;
}

static void *pass_all(void *context)
{
	struct lines *lines = context;
	struct pollfd streams[] = { { lines->ours[0], POLLIN, 0 }, { lines->ours[1], POLLIN, 0 } };

	while (streams[0].fd >= 0 || streams[1].fd >= 0) {
		if (poll(streams, 2, -1) < 0)
			continue;
		for (int i = 0; i < 2; i++)
			if (streams[i].revents &&
			    !pass_on(lines, streams[i].fd,
				     i || lines->spares_stdout ? STDERR_FILENO : STDOUT_FILENO))
				streams[i].fd = -1;
	}
	return NULL;
}

int lines_start(struct lines *lines)
{
	int err;

	close(lines->theirs[0]);
	close(lines->theirs[1]);
	pthread_mutex_init(&lines->lock, NULL);
	err = pthread_create(&lines->thread, NULL, pass_all, lines);
	return err ? cli_error("cannot start a thread: %s", strerror(err)) : 0;
}

struct reading lines_last(struct lines *lines)
{
	struct reading reading;

	pthread_mutex_lock(&lines->lock);
	reading = lines->last_line;
	pthread_mutex_unlock(&lines->lock);
	return reading;
}

void lines_finish(struct lines *lines)
{
	struct timespec deadline = { .tv_sec = time(NULL) + SECONDS_FOR_THE_REST };

	if (!pthread_timedjoin_np(lines->thread, NULL, &deadline))
		return;
	pthread_cancel(lines->thread);
	pthread_join(lines->thread, NULL);
}
