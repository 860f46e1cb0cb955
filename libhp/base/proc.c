#include "libhp/base/proc.h"

#include <limits.h>
#include <string.h>

#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

typedef bool visit_fn(char *line, void *context);

static char lines[PATH_MAX + 256] HP_BULK;

static int visit_lines(int fd, char *buffer, size_t size, visit_fn *visit, void *context)
{
	bool overlong = false;
	size_t held = 0;

	for (;;) {
		long got = hp_sys(read, fd, buffer + held, size - 1 - held);
		char *line = buffer, *end;

		if (got <= 0)
			return got;
		held += got;
		buffer[held] = '\0';
		for (; *(end = strchrnul(line, '\n')); line = end + 1, overlong = false) {
			*end = '\0';
			if (!overlong && !visit(line, context))
				return 0;
		}
		held = end - line;
		if (held == size - 1) {
			overlong = true;
			held = 0;
		}
		memmove(buffer, line, held);
	}
}

static int read_lines(const char *path, char *buffer, size_t size, visit_fn *visit, void *context)
{
	int fd = hp_sys_open(AT_FDCWD, path, O_RDONLY);
	int err = fd < 0 ? fd : visit_lines(fd, buffer, size, visit, context);

	hp_sys_close(fd);
	return err;
}

int hp_proc_lines(const char *path, visit_fn *visit, void *context)
{
	return read_lines(path, lines, sizeof(lines), visit, context);
}

int hp_proc_lines_of(int fd, visit_fn *visit, void *context)
{
	return visit_lines(fd, lines, sizeof(lines), visit, context);
}

static bool take_number(char *line, void *number)
{
	const char *cursor = line;

	*(long *)number = (long)hp_string_take_number(&cursor, 10);
	return false;
}

long hp_proc_number(const char *path)
{
	long number = -ENODATA;
	int err = hp_proc_lines(path, take_number, &number);

	return err ? err : number;
}

static bool is_octal(char c)
{
	return c >= '0' && c <= '7';
}

const char *hp_mount_parse_hugetlbfs(char *line)
{
	char *point = strchrnul(line, ' '), *type, *out;

	if (!*point++)
		return NULL;
	type = strchrnul(point, ' ');
	if (!hp_string_starts(type, " hugetlbfs "))
		return NULL;
	out = point;
	for (const char *in = point; in < type; in++) {
		if (in[0] == '\\' && is_octal(in[1]) && is_octal(in[2]) && is_octal(in[3])) {
			*out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return point;
}

struct hp_fd_link hp_proc_fd_link(int fd)
{
	struct hp_fd_link link;
	struct hp_strbuf text = HP_STRBUF(link.path);

	hp_strbuf_add(&text, "/proc/self/fd/");
	hp_strbuf_number(&text, fd, 10, 1);
	return link;
}

const char *hp_proc_real_path(const char *name)
{
	static char path[PATH_MAX] HP_BULK;
	int fd = hp_sys_open(AT_FDCWD, name, O_PATH);
	struct hp_fd_link link;
	long len;

	if (fd < 0)
		return name;
	link = hp_proc_fd_link(fd);
	len = hp_sys(readlinkat, AT_FDCWD, link.path, path, sizeof(path) - 1);
	hp_sys_close(fd);
	if (len <= 0)
		return name;
	path[len] = '\0';
	return path;
}

bool hp_proc_is_single_threaded(void)
{
	struct stat st = { 0 };

	/* The directory has two links of its own, and one for each thread. */
	return !hp_sys(newfstatat, AT_FDCWD, "/proc/self/task", &st, 0) && st.st_nlink == 3;
}

static bool find_pinned(char *line, void *has_pinned)
{
	const char *cursor = line + strlen("VmPin:");

	if (!hp_string_starts(line, "VmPin:"))
		return true;
	while (*cursor == ' ' || *cursor == '\t')
		cursor++;
	*(bool *)has_pinned = hp_string_take_number(&cursor, 10) > 0;
	return false;
}

bool hp_proc_has_no_other_writer(void)
{
	bool has_pinned = false;
	char room[256];

	return hp_proc_is_single_threaded() &&
	       !read_lines("/proc/self/status", room, sizeof(room), find_pinned, &has_pinned) &&
	       !has_pinned;
}
