#include "libhp/settings/words.h"

#include <string.h>

#define PADDING " \t\r\n\"'"

struct hp_text hp_text_of(const char *string)
{
	return (struct hp_text){ string, string + strlen(string) };
}

struct hp_text hp_text_take(struct hp_text *rest, const char *separators)
{
	struct hp_text item = { rest->start, rest->start };

	while (item.end < rest->end && !*strchrnul(separators, *item.end))
		item.end++;
	rest->start = item.end + (item.end < rest->end);
	while (item.start < item.end && *strchrnul(PADDING, *item.start))
		item.start++;
	while (item.start < item.end && *strchrnul(PADDING, item.end[-1]))
		item.end--;
	return item;
}

bool hp_text_is(struct hp_text text, const char *word)
{
	for (const char *c = text.start; c < text.end; c++)
		if ((*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c) != *word++)
			return false;
	return !*word;
}
