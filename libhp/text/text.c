#include "libhp/text/text.h"

#include <string.h>

#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool hp_text_fail(struct hp_text_error *error, long err, const char *text)
{
	*error = (struct hp_text_error){ .text = text, .err = (int)err };
	return false;
}

bool hp_text_stat(int fd, struct stat *st, struct hp_text_error *error)
{
	int err = fd < 0 ? fd : hp_sys_fstat(fd, st);

	if (err)
		return hp_text_fail(error, err, "it cannot be opened");
	return S_ISREG(st->st_mode) || hp_text_fail(error, 0, "it is not a regular file");
}

bool hp_text_parse(char *text, size_t len, const char *(*parse)(char *line, void *context),
		   void *context, struct hp_text_error *error)
{
	char *line = text, *last = text + len;

	*error = (struct hp_text_error){ 0 };
	*last = '\0';
	line += hp_string_starts(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	for (size_t number = 1; line < last && !error->text; number++) {
		char *end = line, *next;

		for (; end < last && *end != '\n' && *end != '\r'; end++)
			if (*end == '\t')
				*end = ' ';
		next = end + (*end == '\r' && end[1] == '\n' ? 2 : 1);
		*end = '\0';
		error->text = line + strlen(line) < end ?
				      "the line has a NUL byte; save the file as UTF-8" :
				      parse(line, context);
		error->line = error->text ? number : 0;
		line = next;
	}
	return !error->text;
}
