/* Reading /proc and /sys. All share one static buffer: hold the lock, and do not nest. */
#ifndef HP_BASE_PROC_H
#define HP_BASE_PROC_H

#include <stdbool.h>
#include <stddef.h>

/* Not /proc/self: that is the main thread, which shows nothing once it has ended. */
#define HP_SELF "/proc/thread-self"

/*
 * Calls @visit for each line, without its newline, until it returns false. Skips lines too long to
 * hold a path. Returns 0 or a negative errno.
 */
int hp_proc_lines(const char *path, bool (*visit)(char *line, void *context), void *context);
int hp_proc_lines_of(int fd, bool (*visit)(char *line, void *context), void *context);
/* The same with the caller's own buffer, and so without the lock. */
int hp_proc_lines_in(int fd, char *buffer, size_t size, bool (*visit)(char *line, void *context),
		     void *context);

/* Whether @line starts with @key. Sets *@number if one follows. */
bool hp_proc_parse_field(const char *line, const char *key, long *number);

/*
 * The number after @key, on the first line that starts with it; -ENODATA without one, or another
 * negative errno. These three need no lock.
 */
long hp_proc_field_at(int dir, const char *path, const char *key);
long hp_proc_field(const char *path, const char *key);
long hp_proc_number(const char *path);

/* Opens /proc/@pid/@name. A descriptor or a negative errno. */
int hp_proc_open(int pid, const char *name, int flags);

struct hp_fd_link {
	char path[32];
};

/* The name of the descriptor in /proc. */
struct hp_fd_link hp_proc_fd_link(int fd);
/* The absolute path of the file @name, without symlinks, until the next call; or @name. */
const char *hp_proc_real_path(const char *name);

/* These two need no lock. They are false also when the answer cannot be read. */
bool hp_proc_is_single_threaded(void);
/*
 * Whether nothing but this thread can write to the process's private memory: there is no other
 * thread, and no memory is pinned for a device or for io_uring.
 */
bool hp_proc_has_no_other_writer(void);

#endif
