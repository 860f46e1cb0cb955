/*
 * A line of a trace has five fields, with tabs between them: the round, "parent" or "child", the
 * place (library, area, first page, number of pages, a remark), the action and the result.
 * Nothing is buffered, so a trace survives a crash, and a child adds to its parent's.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/runtime/twin/twin.h"

#define MAX_TEXT 1024
#define UNTOUCHED EDOM /* no call here sets it */

void die(const char *what)
{
	fprintf(stderr, "twin: %s: %s\n", what, strerror(errno));
	_exit(1);
}

int create_file(const char *name, unsigned number)
{
	char path[NAME_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s.%u", name, number);
	fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
	if (fd < 0)
		die(path);
	return fd;
}

__attribute__((format(printf, 2, 0))) static void put(char *text, const char *format, va_list args,
						      char last)
{
	size_t len = strlen(text);

	vsnprintf(text + len, MAX_TEXT - len, format, args);
	len = strlen(text);
	text[len++] = last;
	if (write(self->trace, text, len) != (ssize_t)len)
		die("cannot write the trace");
}

static const char *remark(const struct span *span)
{
	if ((uintptr_t)span->addr % page_size)
		return "misaligned";
	return span->addr == span_at(span->library, span->area, span->first, 1).addr ? "" : "moved";
}

void begin(const struct span *span, const char *format, ...)
{
	char text[MAX_TEXT], place[NAME_MAX] = "";
	va_list args;

	if (span)
		snprintf(place, sizeof(place), "%s %s %u %u %s", span->library->name,
			 area_names[span->area], span->first, span->count, remark(span));
	snprintf(text, sizeof(text), "%u\t%s\t%s\t", this_round.number,
		 self->is_child ? "child" : "parent", place);
	va_start(args, format);
	put(text, format, args, '\t');
	va_end(args);
	errno = UNTOUCHED;
}

void end(const char *format, ...)
{
	char text[MAX_TEXT] = "";
	va_list args;

	va_start(args, format);
	put(text, format, args, '\n');
	va_end(args);
}

bool end_call(bool ok)
{
	const char *verdict = ok ? "ok" : "failed";

	if (errno == UNTOUCHED)
		end("%s", verdict);
	else
		end("%s, %s", verdict, strerror(errno));
	return ok;
}
