#include "hugepageedit/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "libhp/format/format.h"

#define REDRAW_MS 100
#define ERASE_LINE "\r\033[K"
/* A line that wrapped could not be erased. */
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"
#define VPRINTF_LIKE(at) __attribute__((format(printf, at, 0)))

static bool is_progress_shown;

void *must(void *pointer)
{
	if (!pointer) {
		fputs("hugepageedit: out of memory\n", stderr);
		exit(EXIT_ERROR);
	}
	return pointer;
}

static long long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

VPRINTF_LIKE(1) static char *text_of_args(const char *format, va_list args)
{
	char *text;

	return must(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *text_of(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = text_of_args(format, args);
	va_end(args);
	return text;
}

VPRINTF_LIKE(4)
static void print(FILE *out, const char *before, const char *after, const char *format,
		  va_list args)
{
	char *text = text_of_args(format, args);
	char *escaped = must(hp_format_name(text));

	fprintf(out, "%s%s%s", before, escaped, after);
	free(escaped);
	free(text);
}

void say(const char *format, ...)
{
	va_list args;

	progress_clear();
	va_start(args, format);
	print(stdout, "", "\n", format, args);
	va_end(args);
}

void complain(const char *format, ...)
{
	va_list args;

	progress_clear();
	va_start(args, format);
	print(stderr, "hugepageedit: ", "\n", format, args);
	va_end(args);
}

bool has_progress(void)
{
	const char *term = getenv("TERM");

	return isatty(STDERR_FILENO) && !(term && !strcmp(term, "dumb"));
}

void progress(const char *format, ...)
{
	static long long next_ms;
	va_list args;

	if (now_ms() < next_ms)
		return;
	next_ms = now_ms() + REDRAW_MS;
	if (!has_progress())
		return;
	va_start(args, format);
	print(stderr, ERASE_LINE WRAP_OFF, WRAP_ON, format, args);
	va_end(args);
	is_progress_shown = true;
}

void progress_clear(void)
{
	if (is_progress_shown)
		fputs(ERASE_LINE, stderr);
	is_progress_shown = false;
}
