#include "hugepagectl/perf-map/mapfile.h"

#include <inttypes.h>
#include <string.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"
#include "libhp/base/proc.h"
#include "libhp/base/sys.h"

/* A smaller gap between two functions is only their alignment. */
#define MIN_GAP 32

static void add_line(struct hp_map_lines *lines, struct hp_span span, const char *name,
		     bool in_brackets)
{
	*cli_append(lines->items, lines->count) = cli_text(
		"%" PRIxPTR " %zx %s%.*s%s\n", span.start, hp_span_len(span),
		in_brackets ? "[" : "", (int)strcspn(name, "\n"), name, in_brackets ? "]" : "");
}

static void add_gap(struct hp_map_lines *lines, struct hp_span gap, struct hp_span code,
		    const char *file_name)
{
	if (hp_span_len(gap) >= MIN_GAP && hp_span_overlaps(gap, code))
		add_line(lines, hp_span_common(gap, code), file_name, true);
}

void hp_mapfile_describe(struct hp_map_lines *lines, const struct hp_symbols *symbols,
			 uintptr_t bias, struct hp_span code, const char *file_name)
{
	uintptr_t named_end = 0;

	for (size_t i = 0; i < symbols->nr_symbols; i++) {
		const struct hp_symbol *symbol = &symbols->list[i];
		struct hp_span span = { symbol->span.start + bias, symbol->span.end + bias };

		add_gap(lines, (struct hp_span){ named_end, span.start }, code, file_name);
		if (hp_span_overlaps(span, code))
			add_line(lines, span, symbol->name, false);
		named_end = span.end;
	}
	add_gap(lines, (struct hp_span){ named_end, code.end }, code, file_name);
}

void hp_map_lines_free(struct hp_map_lines *lines)
{
	for (size_t i = 0; i < lines->count; i++)
		free(lines->items[i]);
	free(lines->items);
	*lines = (struct hp_map_lines){ 0 };
}

/* A device would notice an open(), so the file is checked through a descriptor that opens nothing.
 */
static int open_existing(int dir, const char *name, uid_t owner)
{
	int found = hp_sys_open(dir, name, O_PATH | O_NOFOLLOW), fd = found < 0 ? found : -EPERM;
	struct stat st;

	if (!fstat(found, &st) && S_ISREG(st.st_mode) && st.st_nlink == 1 &&
	    (st.st_uid == owner || st.st_uid == geteuid()))
		fd = hp_sys_open(AT_FDCWD, hp_proc_fd_link(found).path, O_RDWR | O_APPEND);
	hp_sys_close(found);
	return fd;
}

/* A container decides what its /tmp is, and a symlink there would resolve in our root. */
static int open_map(const char *path, uid_t owner)
{
	const char *name = strrchr(path, '/') + 1;
	char *parent = cli_must(strndup(path, name - 1 - path));
	int dir = hp_sys_open(AT_FDCWD, parent, O_PATH | O_DIRECTORY | O_NOFOLLOW), fd, err;

	free(parent);
	if (dir < 0)
		return dir == -ENOTDIR ? -EPERM : dir;
	fd = (int)hp_sys(openat, dir, name, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	err = fd >= 0 && owner != geteuid() ? (int)hp_sys(fchown, fd, owner, -1) : 0;
	if (err)
		close(fd);
	else if (fd == -EEXIST)
		fd = open_existing(dir, name, owner);
	close(dir);
	return err ? err : fd;
}

/* What must be appended to @file so that it has all @lines. The caller frees it. */
static char *find_missing(FILE *file, const struct hp_map_lines *lines)
{
	struct map present = { 0 };
	const char *separator = ""; /* ends a last line that is not complete */
	char *text = NULL, *line = NULL;
	size_t len, capacity = 0;
	FILE *out = cli_must(open_memstream(&text, &len));

	for (ssize_t got; (got = getline(&line, &capacity, file)) > 0;
	     ++*map_at(&present, "%s", line))
		separator = line[got - 1] == '\n' ? "" : "\n";
	free(line);
	for (size_t i = 0; i < lines->count; i++) {
		if ((*map_at(&present, "%s", lines->items[i]))++)
			continue;
		fprintf(out, "%s%s", separator, lines->items[i]);
		separator = "";
	}
	map_free(&present);
	return cli_must(fclose(out) ? NULL : text);
}

int hp_mapfile_merge(const char *path, uid_t owner, const struct hp_map_lines *lines)
{
	int fd = open_map(path, owner), err = 0;
	char *text;
	FILE *file;

	if (fd < 0)
		return fd;
	file = cli_must(fdopen(fd, "r"));
	text = find_missing(file, lines);
	errno = ENOSPC; /* what a short write means */
	/* One write, so that the text of a JIT that appends too never lands inside a line. */
	if (*text && write(fd, text, strlen(text)) != (ssize_t)strlen(text))
		err = -errno;
	free(text);
	fclose(file);
	return err;
}
