#include "hugepagectl/util/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/util/shell.h"
#include "libhp/format/format.h"

#define BAR_WIDTH 10

void *cli_must(void *pointer)
{
	if (!pointer) {
		fputs("hugepagectl: out of memory\n", stderr);
		exit(EXIT_ERROR);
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

void cli_warn(const char *format, ...)
{
	char *message, *escaped;
	va_list args;

	va_start(args, format);
	message = cli_vtext(format, args);
	va_end(args);
	escaped = cli_must(hp_format_name(message));
	fprintf(stderr, "hugepagectl: %s\n", escaped);
	free(escaped);
	free(message);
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

void cli_print_name(FILE *out, const char *name)
{
	char *escaped = cli_must(hp_format_name(name));

	fputs(escaped, out);
	free(escaped);
}

void cli_print_json(FILE *out, json_t *root)
{
	json_dumpf(cli_must(root), out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	fputc('\n', out);
	json_decref(root);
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
	static char *quoted;

	if (!directory || !strcmp(directory, "/usr/bin/") || !strcmp(directory, "/usr/local/bin/"))
		return "";
	if (!quoted)
		quoted = cli_must(hp_shell_quote(directory));
	return quoted;
}

void cli_print_command(FILE *out, const char *command)
{
	for (const unsigned char *c = (const unsigned char *)command; *c; c++)
		fputc((*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f ? '?' : *c, out);
	fputc('\n', out);
}
