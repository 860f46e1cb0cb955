/* Sizes and file names as the tools show them. */
#ifndef HP_FORMAT_FORMAT_H
#define HP_FORMAT_FORMAT_H

#include <jansson.h>
#include <stdint.h>

struct hp_size_text {
	char text[16];
};

/* "512 B", "4.0 KiB", "97.4 MiB". Use it in place: printf("%s", hp_format_size(n).text). */
struct hp_size_text hp_format_size(uint64_t bytes);

/*
 * @name with each control character, backslash and byte of invalid UTF-8 written as \xNN. The
 * caller frees it. NULL without memory.
 */
char *hp_format_name(const char *name);

/* A JSON string: @name itself when it is valid UTF-8, else as hp_format_name() has it. */
json_t *hp_json_name(const char *name);

#endif
