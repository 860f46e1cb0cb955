#include "libhp/base/proc.h"

#include <limits.h>
#include <string.h>

#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

typedef bool visit_fn(char *line, void *context);

static char lines[PATH_MAX + 256] HP_BULK;

int hp_proc_lines_in(int fd, char *buffer, size_t size, visit_fn *visit, void *context)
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

static int read_lines(int dir, const char *path, char *buffer, size_t size, visit_fn *visit,
		      void *context)
{
	int fd = hp_sys_open(dir, path, O_RDONLY);
	int err = fd < 0 ? fd : hp_proc_lines_in(fd, buffer, size, visit, context);

	hp_sys_close(fd);
	return err;
}

int hp_proc_lines(const char *path, visit_fn *visit, void *context)
{
	return read_lines(AT_FDCWD, path, lines, sizeof(lines), visit, context);
}

int hp_proc_lines_of(int fd, visit_fn *visit, void *context)
{
	return hp_proc_lines_in(fd, lines, sizeof(lines), visit, context);
}

bool hp_proc_parse_field(const char *line, const char *key, long *number)
{
	uint64_t value;

	if (!hp_take(&line, key))
		return false;
	while (*line == ' ' || *line == '\t')
		line++;
	if (hp_take_number(&line, 10, &value))
		*number = value > LONG_MAX ? LONG_MAX : (long)value;
	return true;
}

struct field {
	const char *key;
	long number;
};

static bool find_field(char *line, void *context)
{
	struct field *field = context;

	return !hp_proc_parse_field(line, field->key, &field->number);
}

long hp_proc_field_at(int dir, const char *path, const char *key)
{
	struct field field = { key, -ENODATA };
	char room[256];
	int err = read_lines(dir, path, room, sizeof(room), find_field, &field);

	return err ? err : field.number;
}

long hp_proc_field(const char *path, const char *key)
{
	return hp_proc_field_at(AT_FDCWD, path, key);
}

long hp_proc_number(const char *path)
{
	return hp_proc_field(path, "");
}

int hp_proc_open(int pid, const char *name, int flags)
{
	char path[48];

	return hp_sys_open(AT_FDCWD, hp_format(path, "/proc/%d/%s", pid, name), flags);
}

struct hp_fd_link hp_proc_fd_link(int fd)
{
	struct hp_fd_link link;

	hp_strbuf_printf(&HP_STRBUF(link.path), HP_SELF "/fd/%d", fd);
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

bool hp_proc_has_no_other_writer(void)
{
	return hp_proc_is_single_threaded() && hp_proc_field(HP_SELF "/status", "VmPin:") == 0;
}
