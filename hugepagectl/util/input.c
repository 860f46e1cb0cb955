#include "hugepagectl/util/input.h"

#include <errno.h>
#include <iconv.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "libhp/format/format.h"

#define UTF8_BOM "\xef\xbb\xbf"

/* With a NUL after the last byte. */
struct bytes {
	char *data;
	size_t len;
};

void hp_input_explain(struct hp_input_error *error, long line, const char *format, ...)
{
	va_list args;

	error->line = line;
	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
}

static int read_bytes(FILE *file, size_t max_size, struct bytes *bytes,
		      struct hp_input_error *error)
{
	FILE *copy = open_memstream(&bytes->data, &bytes->len);
	size_t total = 0, len;
	char block[4096];
	int err;

	if (!copy)
		return hp_input_fail(error, 0, "%s", strerror(errno));
	while (total <= max_size && (len = fread(block, 1, sizeof(block), file)))
		total += fwrite(block, 1, len, copy);
	err = ferror(file) || ferror(copy) ? errno : 0;
	if (fclose(copy) || err)
		return hp_input_fail(error, 0, "%s", strerror(err ? err : errno));
	if (total > max_size)
		return hp_input_fail(error, 0, "larger than the limit of %s",
				     hp_format_size(max_size).text);
	return 0;
}

static bool is_utf16(const struct bytes *bytes)
{
	return !strncmp(bytes->data, "\xff\xfe", 2) || !strncmp(bytes->data, "\xfe\xff", 2);
}

static bool convert_utf16(struct bytes *bytes)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t room = 2 * bytes->len;
	char *in = bytes->data, *utf8, *out;
	bool converted;

	if (converter == (iconv_t)-1)
		return false;
	out = utf8 = calloc(room + 1, 1);
	converted = utf8 && iconv(converter, &in, &bytes->len, &out, &room) != (size_t)-1;
	iconv_close(converter);
	free(bytes->data);
	*bytes = (struct bytes){ utf8, out - utf8 };
	return converted;
}

/* Concatenated files have a byte order mark at the start of any line. */
static int normalise_lines(struct bytes *bytes, struct hp_input_error *error)
{
	const char *in = bytes->data, *end = in + bytes->len;
	char *out = bytes->data;
	long line = 1;

	while (in < end) {
		bool starts_line = out == bytes->data || out[-1] == '\n';

		if (!*in)
			return hp_input_fail(error, line, "not text; save the file as UTF-8");
		if (starts_line && !strncmp(in, UTF8_BOM, strlen(UTF8_BOM))) {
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

char *hp_input_read(FILE *file, size_t max_size, struct hp_input_error *error)
{
	struct bytes bytes = { 0 };
	int err = read_bytes(file, max_size, &bytes, error);

	if (!err && is_utf16(&bytes) && !convert_utf16(&bytes))
		err = hp_input_fail(error, 0, "cannot be read as UTF-16; save the file as UTF-8");
	if (!err && !normalise_lines(&bytes, error))
		return bytes.data;
	free(bytes.data);
	return NULL;
}
