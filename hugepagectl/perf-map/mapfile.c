#include "hugepagectl/perf-map/mapfile.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A smaller gap between two functions is only their alignment. */
#define MIN_GAP 32

static int add_line(json_t *lines, struct hp_span span, const char *name, bool in_brackets)
{
	char *line;
	int len = asprintf(&line, "%" PRIxPTR " %zx %s%.*s%s\n", span.start, hp_span_len(span),
			   in_brackets ? "[" : "", (int)strcspn(name, "\n"), name,
			   in_brackets ? "]" : "");
	int failed;

	if (len < 0)
		return -ENOMEM;
	failed = json_object_set_new_nocheck(lines, line, json_null());
	free(line);
	return failed ? -ENOMEM : 0;
}

static int add_gap(json_t *lines, struct hp_span gap, struct hp_span code, const char *file_name)
{
	if (hp_span_len(gap) < MIN_GAP || !hp_span_overlaps(gap, code))
		return 0;
	return add_line(lines, hp_span_common(gap, code), file_name, true);
}

int hp_mapfile_describe(json_t *lines, const struct hp_symbols *symbols, uintptr_t bias,
			struct hp_span code, const char *file_name)
{
	uintptr_t named_end = 0;

	for (size_t i = 0; i < symbols->nr_symbols; i++) {
		const struct hp_symbol *symbol = &symbols->list[i];
		struct hp_span span = { symbol->span.start + bias, symbol->span.end + bias };

		if (add_gap(lines, (struct hp_span){ named_end, span.start }, code, file_name))
			return -ENOMEM;
		if (hp_span_overlaps(span, code) && add_line(lines, span, symbol->name, false))
			return -ENOMEM;
		named_end = span.end;
	}
	return add_gap(lines, (struct hp_span){ named_end, code.end }, code, file_name);
}

static bool is_safe(const struct stat *status, uid_t owner)
{
	return S_ISREG(status->st_mode) && status->st_nlink == 1 &&
	       (status->st_uid == owner || status->st_uid == geteuid());
}

/* Checks before opening, which a device would notice, and again after, in case of a swap. */
static int open_existing(int dir, const char *name, uid_t owner)
{
	struct stat status;
	int fd;

	if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW))
		return -errno;
	if (!is_safe(&status, owner))
		return -EPERM;
	fd = openat(dir, name, O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!fstat(fd, &status) && is_safe(&status, owner))
		return fd;
	close(fd);
	return -EPERM;
}

static int open_or_create(int dir, const char *name, uid_t owner)
{
	int fd = openat(dir, name, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int err;

	if (fd < 0)
		return errno == EEXIST ? open_existing(dir, name, owner) : -errno;
	if (owner == geteuid() || !fchown(fd, owner, -1))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

/* A container decides what its /tmp is, and a symlink there would resolve in our root. */
static int open_map(const char *path, uid_t owner)
{
	const char *name = strrchr(path, '/') + 1;
	char *parent = strndup(path, name - 1 - path);
	int dir, fd;

	if (!parent)
		return -ENOMEM;
	dir = open(parent, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (dir < 0)
		fd = errno == ENOTDIR ? -EPERM : -errno;
	else
		fd = open_or_create(dir, name, owner);
	if (dir >= 0)
		close(dir);
	free(parent);
	return fd;
}

/* Removes the lines of @file from @missing. Whether its last line is complete. */
static bool drop_present(FILE *file, json_t *missing)
{
	bool complete = true;
	size_t capacity = 0;
	char *line = NULL;
	ssize_t len;

	while ((len = getline(&line, &capacity, file)) > 0) {
		complete = line[len - 1] == '\n';
		json_object_del(missing, line);
	}
	free(line);
	return complete;
}

/* One write, so that a JIT that appends at the same time never lands inside a line. */
static int append(int fd, json_t *lines, bool after_newline)
{
	char *text = NULL;
	size_t len = 0;
	FILE *buffer = open_memstream(&text, &len);
	const char *line;
	json_t *unused;
	int err = 0;

	if (!buffer)
		return -ENOMEM;
	fputs(after_newline ? "" : "\n", buffer);
	json_object_foreach(lines, line, unused)
		fputs(line, buffer);
	errno = ENOSPC; /* what a short write means */
	if (fclose(buffer) || write(fd, text, len) != (ssize_t)len)
		err = -errno;
	free(text);
	return err;
}

int hp_mapfile_merge(const char *path, uid_t owner, json_t *lines)
{
	int fd = open_map(path, owner), err = 0;
	json_t *missing;
	bool complete;
	FILE *file;

	if (fd < 0)
		return fd;
	file = fdopen(fd, "r");
	if (!file) {
		close(fd);
		return -ENOMEM;
	}
	missing = json_copy(lines);
	complete = drop_present(file, missing);
	if (!missing)
		err = -ENOMEM;
	else if (json_object_size(missing))
		err = append(fd, missing, complete);
	json_decref(missing);
	fclose(file);
	return err;
}
