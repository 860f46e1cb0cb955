#include "libhp/base/string.h"

#include <string.h>

#include "libhp/base/span.h"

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

void hp_strbuf_number(struct hp_strbuf *text, uint64_t value, unsigned int base, int min_digits)
{
	if (value >= base || min_digits > 1)
		hp_strbuf_number(text, value / base, base, min_digits - 1);
	hp_strbuf_char(text, "0123456789abcdef"[value % base]);
}

uint64_t hp_string_take_number(const char **cursor, unsigned int base)
{
	for (uint64_t value = 0;; ++*cursor) {
		char c = **cursor;

		if (c >= '0' && c <= '9')
			value = value * base + (c - '0');
		else if (base == 16 && c >= 'a' && c <= 'f')
			value = value * base + (c - 'a' + 10);
		else
			return value;
	}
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

const char *hp_string_keep(const char *string)
{
	/* BSS costs memory only as far as it is used. */
	static char room[192 * 1024] HP_BULK;
	size_t size = strlen(string) + 1;
	char *kept = room;

	if (size == 1)
		return "";
	for (; *kept; kept += strlen(kept) + 1)
		if (strcmp(kept, string) == 0)
			return kept;
	if (size >= (size_t)(room + sizeof(room) - kept))
		return NULL;
	return memcpy(kept, string, size);
}
