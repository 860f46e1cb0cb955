/* Text files as editors on any system save them, and what to say when one is wrong. */
#ifndef HUGEPAGECTL_UTIL_INPUT_H
#define HUGEPAGECTL_UTIL_INPUT_H

#include <errno.h>
#include <stdio.h>

struct hp_input_error {
	long line; /* from 1; 0 when it is about the whole file */
	char text[320];
};

void hp_input_explain(struct hp_input_error *error, long line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The same, and evaluates to -EINVAL. */
#define hp_input_fail(...) (hp_input_explain(__VA_ARGS__), -EINVAL)

/*
 * Reads all of @file into a string that the caller frees: without byte order marks, UTF-16 turned
 * into UTF-8, and every line end a newline. Stops as soon as it is past @max_size. NULL, with
 * @error filled, for that, for a read error and for a NUL character.
 */
char *hp_input_read(FILE *file, size_t max_size, struct hp_input_error *error);

#endif
