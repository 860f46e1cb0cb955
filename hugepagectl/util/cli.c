#include "hugepagectl/util/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libhp/format/format.h"

#define BAR_WIDTH 10

struct cli_tool cli_tool = { "hugepagectl", EXIT_ERROR, false };
static void **kept;
static size_t nr_kept;

void *cli_must(void *pointer)
{
	if (!pointer) {
		fprintf(stderr, "%s: out of memory\n", cli_tool.name);
		exit(cli_tool.error_status);
	}
	return pointer;
}

char *cli_vtext(const char *format, va_list args)
{
	char *text;

	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	return cli_must(text);
}

char *cli_text(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = cli_vtext(format, args);
	va_end(args);
	return text;
}

void *cli_keep(void *allocated)
{
	return *cli_append(kept, nr_kept) = cli_must(allocated);
}

const char *cli_name(const char *name)
{
	return cli_keep(hp_format_name(name));
}

void cli_forget(void)
{
	while (nr_kept)
		free(kept[--nr_kept]);
}

void cli_warn(const char *format, ...)
{
	char *message, *escaped;
	va_list args;

	va_start(args, format);
	message = cli_vtext(format, args);
	va_end(args);
	escaped = cli_must(hp_format_name(message));
	fprintf(stderr, "%s%s: %s\n", cli_tool.is_in_line ? "\n" : "", cli_tool.name, escaped);
	cli_tool.is_in_line = false;
	free(escaped);
	free(message);
}

void cli_exit(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		exit(status);
	cli_warn("cannot write the output: %s", strerror(errno));
	exit(cli_tool.error_status);
}

bool cli_parse_number(const char *what, const char *text, long min, long max, long *number)
{
	char *end;

	errno = 0;
	*number = strtol(text, &end, 10);
	if (!errno && end != text && !*end && *number >= min && *number <= max)
		return true;
	cli_warn("%s must be a number from %ld to %ld, not '%s'", what, min, max, text);
	return false;
}

void cli_print_json(FILE *out, json_t *root)
{
	json_dumpf(cli_must(root), out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	fputc('\n', out);
	json_decref(root);
}

void cli_json_set(json_t *object, const char *name, json_t *value)
{
	json_t *key = hp_json_name(name);

	cli_must(json_object_set_new(object, json_string_value(key), value) ? NULL : object);
	json_decref(key);
}

json_t *cli_json_size(size_t bytes)
{
	return bytes ? json_integer((json_int_t)bytes) : json_null();
}

bool cli_has_colour(FILE *out)
{
	const char *no_color = getenv("NO_COLOR");

	return isatty(fileno(out)) && !(no_color && *no_color);
}

struct cli_bar cli_bar(double fraction)
{
	int filled = (int)(fraction * 2 * BAR_WIDTH + 1) / 2;
	bool colour = cli_has_colour(stdout);
	struct cli_bar bar;

	snprintf(bar.text, sizeof(bar.text), "[%s%.*s%s%.*s]", colour ? "\033[32m" : "", filled,
		 "##########", colour ? "\033[0m" : "", BAR_WIDTH - filled, "..........");
	return bar;
}

const char *cli_sudo(void)
{
	return geteuid() || getenv("SUDO_UID") ? "sudo " : "";
}

const char *cli_own_directory(void)
{
	static char *directory;

	if (!directory && (directory = realpath("/proc/self/exe", NULL)))
		strrchr(directory, '/')[1] = '\0';
	return directory;
}

const char *cli_bin(void)
{
	const char *directory = *cli_sudo() ? cli_own_directory() : NULL;

	if (!directory || !strcmp(directory, "/usr/bin/") || !strcmp(directory, "/usr/local/bin/"))
		return "";
	return cli_quote(directory);
}

void cli_print_command(FILE *out, const char *command)
{
	for (const unsigned char *c = (const unsigned char *)command; *c; c++)
		fputc((*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f ? '?' : *c, out);
	fputc('\n', out);
}
