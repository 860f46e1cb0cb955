/* Building and scanning strings without stdio. */
#ifndef HP_TEXT_H
#define HP_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Always NUL-terminated after an append; what does not fit is dropped. */
struct hp_text {
	char *data;
	size_t size;
	size_t len;
};

#define HP_TEXT(array) ((struct hp_text){ array, sizeof(array), 0 })

void hp_text_char(struct hp_text *text, char c);
void hp_text_add(struct hp_text *text, const char *string);
/* @base is 10 or 16; pads with zeros to @min_digits. */
void hp_text_number(struct hp_text *text, uint64_t value, unsigned int base, int min_digits);

/* Reads the digits at *@cursor and moves it past them. */
uint64_t hp_text_take_number(const char **cursor, unsigned int base);
bool hp_text_starts(const char *string, const char *prefix);

/*
 * A copy of @string that lives as long as the process, without malloc(); equal strings share one.
 * NULL when the room is used up. Not thread-safe.
 */
const char *hp_text_keep(const char *string);

#endif
