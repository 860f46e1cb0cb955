/* Words for a POSIX shell, which expand to nothing else and are safe to show on a terminal. */
#include <string.h>

#include "hugepagectl/util/cli.h"
#include "libhp/format/format.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.,/:@%"

static bool is_printable(const char *text)
{
	size_t len = 1;

	while (*text && (len = *text == '\\' ? 1 : hp_format_char_len(text)))
		text += len;
	return len;
}

static void put_quoted(FILE *out, const char *text)
{
	fputc('\'', out);
	for (; *text; text++)
		fprintf(out, *text == '\'' ? "%c\"'\"'" : "%c", *text);
	fputc('\'', out);
}

/* Only printf can produce any byte in every shell. But "$(...)" drops newlines at the end. */
static void put_in_octal(FILE *out, const char *text)
{
	const char *end = text + strlen(text);

	while (end > text && end[-1] == '\n')
		end--;
	fputs("\"$(printf '", out);
	for (const char *c = text; c < end; c++) {
		bool is_plain = strchr(PLAIN " ", *c) && *c != '%' && (*c != '-' || c > text);

		fprintf(out, is_plain ? "%c" : "\\%03o", (unsigned char)*c);
	}
	fputs("')\"", out);
	if (*end)
		put_quoted(out, end);
}

const char *cli_quote(const char *text)
{
	char *word = NULL;
	size_t len;
	FILE *out = cli_must(open_memstream(&word, &len));

	if (*text && !text[strspn(text, PLAIN)])
		fputs(text, out);
	else
		(is_printable(text) ? put_quoted : put_in_octal)(out, text);
	fclose(out);
	return cli_keep(word);
}
