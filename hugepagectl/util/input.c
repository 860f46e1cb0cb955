#include "hugepagectl/util/input.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "libhp/format/format.h"

#define UTF8_BOM "\xef\xbb\xbf"

/* Returns the mistake, or NULL. *@text has a NUL after its *@len bytes. */
static const char *convert_utf16(char **text, size_t *len)
{
	size_t room = 2 * *len;
	char *in = *text, *out;
	iconv_t converter;
	bool converted = false;

	if (strncmp(in, "\xff\xfe", 2) != 0 && strncmp(in, "\xfe\xff", 2) != 0)
		return NULL;
	out = *text = cli_keep(calloc(room + 1, 1));
	converter = iconv_open("UTF-8", "UTF-16");
	if (converter != (iconv_t)-1) {
		converted = iconv(converter, &in, len, &out, &room) != (size_t)-1;
		iconv_close(converter);
	}
	*len = out - *text;
	return converted ? NULL : "cannot be read as UTF-16; save the file as UTF-8";
}

/* Concatenated files have a byte order mark at the start of any line. */
static int normalise_lines(const char *name, char *text, size_t len)
{
	char *out = text;
	long line = 1;

	for (const char *in = text; in < text + len;) {
		if (!*in)
			return hp_input_error(name, line, "not text; save the file as UTF-8");
		if ((out == text || out[-1] == '\n') && !strncmp(in, UTF8_BOM, strlen(UTF8_BOM))) {
			in += strlen(UTF8_BOM);
		} else if (*in == '\r' || *in == '\n') {
			in += strspn(in, "\r");
			in += *in == '\n';
			*out++ = '\n';
			line++;
		} else {
			*out++ = *in++;
		}
	}
	*out = '\0';
	return 0;
}

char *hp_input_read(const char *path, size_t max_size)
{
	FILE *file = path ? fopen(path, "re") : stdin;
	const char *name = path ?: "stdin", *mistake;
	char block[4096], *text = NULL;
	size_t len = 0, count;
	FILE *copy = cli_must(open_memstream(&text, &len));

	while (file && (size_t)ftell(copy) <= max_size &&
	       (count = fread(block, 1, sizeof(block), file)))
		cli_must(fwrite(block, count, 1, copy) ? copy : NULL);
	mistake = !file || ferror(file) ? strerror(errno) : NULL;
	fclose(copy);
	cli_keep(text);
	if (len > max_size)
		mistake = cli_format("larger than the limit of %s", hp_format_size(max_size).text);
	else if (!mistake)
		mistake = convert_utf16(&text, &len);
	if (path && file)
		fclose(file);
	if (mistake)
		cli_warn("%s: %s", name, mistake);
	return mistake || normalise_lines(name, text, len) ? NULL : text;
}
