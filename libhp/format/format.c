#include "libhp/format/format.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libhp/base/span.h"

struct hp_size_text hp_format_size(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct hp_size_text size;
	double value = (double)bytes;
	int unit = 0;

	for (; value >= 1023.95; unit++)
		value /= 1024;
	snprintf(size.text, sizeof(size.text), "%.*f %s", unit ? 1 : 0, value, units[unit]);
	return size;
}

struct hp_pages_text hp_format_pages(long nr_pages)
{
	struct hp_pages_text pages;

	snprintf(pages.text, sizeof(pages.text), "%ld page%s (%s)", nr_pages,
		 nr_pages == 1 ? "" : "s", hp_format_size(nr_pages * HP_HUGE_SIZE).text);
	return pages;
}

size_t hp_format_char_len(const char *string)
{
	const unsigned char *text = (const unsigned char *)string;
	size_t len = strnlen(string, text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2);
	json_t *valid;

	if (text[0] < 0x80)
		return text[0] >= ' ' && text[0] != 0x7f && text[0] != '\\';
	/* From U+0080 to U+009F there are more control characters. */
	valid = text[0] == 0xc2 && text[1] < 0xa0 ? NULL : json_stringn(string, len);
	json_decref(valid);
	return valid ? len : 0;
}

char *hp_format_name(const char *name)
{
	char *escaped = malloc(4 * strlen(name) + 1), *out = escaped;

	if (!escaped)
		return NULL;
	while (*name) {
		size_t len = hp_format_char_len(name);

		if (len)
			out = mempcpy(out, name, len);
		else
			out += sprintf(out, "\\x%02x", (unsigned char)*name);
		name += len ? len : 1;
	}
	*out = '\0';
	return escaped;
}

void hp_unescape_name(char *text)
{
	for (const char *in = text; *in; in++) {
		if (in[0] == '\\' && in[1] == 'x' && isxdigit((unsigned char)in[2]) &&
		    isxdigit((unsigned char)in[3])) {
			*text++ = (char)strtol((char[]){ in[2], in[3], '\0' }, NULL, 16);
			in += 3;
		} else {
			*text++ = *in;
		}
	}
	*text = '\0';
}

json_t *hp_json_name(const char *name)
{
	json_t *string = json_string(name);
	char *escaped;

	if (string)
		return string;
	escaped = hp_format_name(name);
	string = json_string(escaped);
	free(escaped);
	return string;
}

char *hp_utf8_name(const char *name)
{
	json_t *string = hp_json_name(name);
	char *valid = string ? strdup(json_string_value(string)) : NULL;

	json_decref(string);
	return valid;
}
