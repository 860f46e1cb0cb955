#include "hugepagectl/cli/shell.h"

#include <stdlib.h>
#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.,/:@%"
/* Without a backslash, which hp_format_name() would escape on the way to a terminal. */
#define QUOTED_QUOTE "'\"'\"'"

char *hp_shell_quote(const char *text)
{
	char *word, *out;

	if (*text && !text[strspn(text, PLAIN)])
		return strdup(text);
	word = malloc(strlen(text) * strlen(QUOTED_QUOTE) + sizeof("''"));
	if (!word)
		return NULL;
	out = stpcpy(word, "'");
	for (; *text; text++) {
		if (*text == '\'')
			out = stpcpy(out, QUOTED_QUOTE);
		else
			*out++ = *text;
	}
	stpcpy(out, "'");
	return word;
}
