/* Text files as editors on any system save them. */
#ifndef HUGEPAGECTL_UTIL_INPUT_H
#define HUGEPAGECTL_UTIL_INPUT_H

#include "hugepagectl/util/cli.h"

/* Prints "NAME:LINE: ...", and evaluates to EXIT_ERROR. */
#define hp_input_error(name, line, ...) cli_error("%s:%ld: %s", name, line, cli_format(__VA_ARGS__))

/*
 * All of the file at @path, or of stdin for NULL: without byte order marks, UTF-16 turned into
 * UTF-8, and every line end a newline. It lasts as cli_keep() says. NULL, after a message, for a
 * read error, for a NUL character, and as soon as it is past @max_size.
 */
char *hp_input_read(const char *path, size_t max_size);

#endif
