#include "libhp/base/string.h"

#include <stdarg.h>
#include <string.h>

void hp_strbuf_char(struct hp_strbuf *text, char c)
{
	if (text->len + 1 < text->size)
		text->data[text->len++] = c;
	text->data[text->len] = '\0';
}

void hp_strbuf_add(struct hp_strbuf *text, const char *string)
{
	text->data[text->len] = '\0';
	while (*string)
		hp_strbuf_char(text, *string++);
}

static void add_number(struct hp_strbuf *text, uint64_t value, unsigned int base, int min_digits)
{
	if (value >= base || min_digits > 1)
		add_number(text, value / base, base, min_digits - 1);
	hp_strbuf_char(text, "0123456789abcdef"[value % base]);
}

void hp_strbuf_printf(struct hp_strbuf *text, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	text->data[text->len] = '\0';
	for (; *format; format++) {
		uint64_t width;
		bool is_long;

		if (!hp_take(&format, "%")) {
			hp_strbuf_char(text, *format);
			continue;
		}
		hp_take_number(&format, 10, &width);
		is_long = hp_take(&format, "l") || hp_take(&format, "z");
		if (*format == 's')
			hp_strbuf_add(text, va_arg(args, const char *));
		else
			add_number(text, is_long ? va_arg(args, uint64_t) : va_arg(args, uint32_t),
				   *format == 'x' ? 16 : 10, (int)width);
	}
	va_end(args);
}

bool hp_take(const char **cursor, const char *word)
{
	bool is_next = hp_string_starts(*cursor, word);

	*cursor += is_next ? strlen(word) : 0;
	return is_next;
}

/* 16 for what is no digit in any base. */
static unsigned int digit_of(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 'a' - 'A';
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : 16;
}

size_t hp_take_number(const char **cursor, unsigned int base, uint64_t *value)
{
	const char *start = *cursor;

	for (*value = 0; digit_of(**cursor) < base; ++*cursor)
		if (__builtin_mul_overflow(*value, base, value) ||
		    __builtin_add_overflow(*value, digit_of(**cursor), value))
			return 0;
	return *cursor - start;
}

bool hp_string_starts(const char *string, const char *prefix)
{
	return strncmp(string, prefix, strlen(prefix)) == 0;
}

const char *hp_string_base_name(const char *path)
{
	for (const char *slash; *(slash = strchrnul(path, '/'));)
		path = slash + 1;
	return path;
}

/* FNV-1a */
uint32_t hp_string_hash(const char *string, size_t len)
{
	uint32_t hash = 2166136261;

	for (size_t i = 0; i < len; i++)
		hash = (hash ^ (unsigned char)string[i]) * 16777619;
	return hash;
}
