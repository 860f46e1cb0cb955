/* What every subcommand shares: exit codes, diagnostics and output. */
#ifndef HUGEPAGECTL_UTIL_CLI_H
#define HUGEPAGECTL_UTIL_CLI_H

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	EXIT_FINE = 0,
	EXIT_FINDING = 1,
	EXIT_ERROR = 2
};

/* The program's name, and how it exits when memory runs out. hugepageedit sets its own. */
extern struct cli_tool {
	const char *name;
	int error_status;
	_Atomic bool is_in_line; /* on stderr, after a command's output that we have passed on */
} cli_tool;

/* Prints "hugepagectl: ..." and a newline on stderr, escaped for a terminal. */
void cli_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same, and evaluates to EXIT_ERROR. */
#define cli_error(...) (cli_warn(__VA_ARGS__), EXIT_ERROR)
/* Exits with @status, or with an error if stdout could not be written. */
_Noreturn void cli_exit(int status);

/* Returns @pointer; exits with EXIT_ERROR when an allocation gave NULL. */
void *cli_must(void *pointer) __attribute__((returns_nonnull));
/* A new string, as printf() would print it. The caller frees it. */
char *cli_text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *cli_vtext(const char *format, va_list args)
	__attribute__((format(printf, 1, 0), returns_nonnull));
/*
 * A command is short, so what it needs only a few times is never freed. These results last until
 * the program ends. Only the main thread may use them.
 */
void *cli_keep(void *allocated) __attribute__((returns_nonnull));
#define cli_format(...) ((const char *)cli_keep(cli_text(__VA_ARGS__)))
/* @text as a word for the shell, and @name escaped for a terminal. */
const char *cli_quote(const char *text);
const char *cli_name(const char *name);
/* Frees them all, for a caller that repeats a command many times. */
void cli_forget(void);

/* Grows @array, which has @count elements, by one, and evaluates to a pointer to the new one. */
#define cli_append(array, count)                                                 \
	((array) = cli_must(reallocarray(array, (count) + 1, sizeof(*(array)))), \
	 &(array)[(count)++])
/* Reads a decimal number from @min to @max; says what is wrong with @what otherwise. */
bool cli_parse_number(const char *what, const char *text, long min, long max, long *number);

/* What a noun ends with, after the number @count. */
#define cli_plural(count) ((count) == 1 ? "" : "s")
/* The directory of this program, with a slash at its end; NULL without /proc. */
const char *cli_own_directory(void);
/* What a command for root starts with. */
const char *cli_sudo(void);
/*
 * What goes before the name of one of our tools in such a command. sudo has its own PATH, so for a
 * user this is our directory, unless it is a system one.
 */
const char *cli_bin(void);

/* Prints a line for the user to paste. Only control characters are replaced, not quotes. */
void cli_print_command(FILE *out, const char *command);
/* Prints @root, indented, and frees it. main() checks stdout for write errors. */
void cli_print_json(FILE *out, json_t *root);
/* Adds a member, whose name may be any bytes. Takes over @value. */
void cli_json_set(json_t *object, const char *name, json_t *value);
#define cli_json_text(object, name) json_string_value(json_object_get(object, name))
#define cli_json_number(object, name) json_integer_value(json_object_get(object, name))
#define cli_json_is(object, name) json_is_true(json_object_get(object, name))
/* A number of bytes for JSON; null for 0, which stands for unknown. */
json_t *cli_json_size(size_t bytes);

bool cli_has_colour(FILE *out);

struct cli_bar {
	char text[32];
};

/* "[###.......]" for stdout, for a @fraction from 0 to 1. */
struct cli_bar cli_bar(double fraction);

#endif
