#include "hugepagectl/bench/progress/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "hugepagectl/bench/common/guard.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define POLL_MS 50
#define SECONDS_AFTER_SIGNAL 2 /* for the rest, when the user wants us to end */

/* A raw one, which passes every byte as it is. */
static bool open_terminal(int like, int *ours, int *theirs)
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
	if (!ioctl(like, TIOCGWINSZ, &size))
		ioctl(*theirs, TIOCSWINSZ, &size);
	return true;
}

static int target_of(const struct output *output, int stream)
{
	return stream || output->spares_stdout ? STDERR_FILENO : STDOUT_FILENO;
}

static bool go_to_one_place(void)
{
	struct stat out, err;

	return !fstat(STDOUT_FILENO, &out) && !fstat(STDERR_FILENO, &err) &&
	       out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

/*
 * The job gets a terminal only where it would have one without us, or it would start pagers and
 * print colours. Streams that go to one place share a channel, which keeps their order.
 */
int output_open(struct output *output)
{
	for (int i = 0; i < 2; i++) {
		int ends[2] = { -1, -1 };

		if (i && go_to_one_place())
			ends[1] = fcntl(output->theirs[0], F_DUPFD_CLOEXEC, 0);
		else if (!isatty(STDOUT_FILENO + i) || !isatty(target_of(output, i)) ||
			 !open_terminal(STDOUT_FILENO + i, &ends[0], &ends[1]))
			ends[1] = pipe2(ends, O_CLOEXEC) ? -1 : ends[1];
		if (ends[1] < 0)
			return cli_error("cannot make a pipe: %s", strerror(errno));
		output->ours[i] = ends[0];
		output->theirs[i] = ends[1];
	}
	return 0;
}

/* The user's end may be non-blocking. */
static void await_room(int fd)
{
	poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1);
}

/* False at the end of the stream. When the user's end is closed, the progress still counts. */
static bool pass_on(struct output *output, int stream, struct tally_line *line)
{
	char bytes[16384];
	ssize_t len = read(output->ours[stream], bytes, sizeof(bytes));
	int to = target_of(output, stream);

	if (len <= 0)
		return false;
	pthread_mutex_lock(&output->lock);
	tally_add(&output->tally, line, bytes, len, hp_now_seconds());
	pthread_mutex_unlock(&output->lock);
	for (ssize_t done = 0; done < len;) {
		ssize_t written = write(to, bytes + done, len - done);

		if (written > 0)
			done += written;
		else if (errno == EAGAIN)
			await_room(to);
		else
			break;
	}
	if (to == STDERR_FILENO || output->ours[1] < 0)
		cli_tool.is_in_line = bytes[len - 1] != '\n';
	return true;
}

/* A process outside the job may have one of its descriptors, so there may be no end of file. */
static void *pass_all(void *context)
{
	struct output *output = context;
	struct pollfd streams[] = { { output->ours[0], POLLIN, 0 },
				    { output->ours[1], POLLIN, 0 } };
	static struct tally_line lines[2];
	bool is_last = false;

	while (poll(streams, 2, is_last ? 0 : POLL_MS) || !is_last) {
		for (int i = 0; i < 2; i++)
			if (streams[i].revents && !pass_on(output, i, &lines[i]))
				streams[i].fd = -1;
		is_last = output->job_has_ended;
	}
	/* For our result. */
	if (fcntl(STDOUT_FILENO, F_GETFL) & O_NONBLOCK)
		await_room(STDOUT_FILENO);
	return NULL;
}

int output_start(struct output *output)
{
	int err;

	close(output->theirs[0]);
	close(output->theirs[1]);
	tally_init(&output->tally);
	pthread_mutex_init(&output->lock, NULL);
	err = pthread_create(&output->thread, NULL, pass_all, output);
	return err ? cli_error("cannot start a thread: %s", strerror(err)) : 0;
}

struct reading output_progress(struct output *output)
{
	struct reading reading;

	pthread_mutex_lock(&output->lock);
	reading = output->tally.chosen->last;
	pthread_mutex_unlock(&output->lock);
	return reading;
}

void output_finish(struct output *output)
{
	output->job_has_ended = true;
	do {
		struct timespec deadline = { .tv_sec = time(NULL) + SECONDS_AFTER_SIGNAL };

		if (!pthread_timedjoin_np(output->thread, NULL, &deadline))
			return;
	} while (!guard_must_end());
	pthread_cancel(output->thread);
	pthread_join(output->thread, NULL);
}
