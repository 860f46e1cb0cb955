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

struct hp_pages_text {
	char text[48];
};

/* "64 pages (128.0 MiB)", to be used in the same way. */
struct hp_pages_text hp_format_pages(long nr_pages);

/* The length of the UTF-8 character at @string; 0 for one that the next function escapes. */
size_t hp_format_char_len(const char *string);

/*
 * @name with each control character, backslash and byte of invalid UTF-8 written as \xNN. The
 * caller frees it. NULL without memory.
 */
char *hp_format_name(const char *name);
/* The other way round, in place. */
void hp_unescape_name(char *text);

/* A JSON string: @name itself when it is valid UTF-8, else as hp_format_name() has it. */
json_t *hp_json_name(const char *name);
/* The same as a C string, which the caller frees. NULL without memory. */
char *hp_utf8_name(const char *name);

#endif
