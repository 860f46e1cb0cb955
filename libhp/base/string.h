/* Building and scanning strings without stdio. Pure. */
#ifndef HP_BASE_STRING_H
#define HP_BASE_STRING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Always NUL-terminated after an append; what does not fit is dropped. */
struct hp_strbuf {
	char *data;
	size_t size;
	size_t len;
};

#define HP_STRBUF(array) ((struct hp_strbuf){ array, sizeof(array), 0 })

void hp_strbuf_char(struct hp_strbuf *text, char c);
void hp_strbuf_add(struct hp_strbuf *text, const char *string);
/* Knows %s, and %d, %u and %x for numbers that are not negative, also as in %016lx. */
__attribute__((format(printf, 2, 3))) void hp_strbuf_printf(struct hp_strbuf *text,
							    const char *format, ...);
/* Fills @array, and gives it. */
#define hp_format(array, ...) (hp_strbuf_printf(&HP_STRBUF(array), __VA_ARGS__), array)

/* Moves *@cursor past @word, if that comes next. */
bool hp_take(const char **cursor, const char *word);
/* The same for a number. Returns how many digits it has; 0 also when it is too large. */
size_t hp_take_number(const char **cursor, unsigned int base, uint64_t *value);
bool hp_string_starts(const char *string, const char *prefix);
/* What follows the last slash, or all of @path. */
const char *hp_string_base_name(const char *path);
uint32_t hp_string_hash(const char *string, size_t len);

#endif
