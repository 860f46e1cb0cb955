#include "libhp/text/mountinfo.h"

#include <string.h>

/* The kernel writes a blank, a newline or a backslash in a path as three octal digits. */
static char *unescape(char *path)
{
	char *out = path;

	for (const char *in = path; *in; in++) {
		if (in[0] == '\\' && in[1] && in[2] && in[3]) {
			*out++ = (char)((in[1] & 7) << 6 | (in[2] & 7) << 3 | (in[3] & 7));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return path;
}

/* Empty at the end of the line. */
static char *take_field(char **line, int nr_skipped)
{
	char *field, *end;

	do {
		field = *line;
		end = strchrnul(field, ' ');
		*line = *end ? end + 1 : end;
		*end = '\0';
	} while (nr_skipped--);
	return field;
}

bool hp_mountinfo_parse(char *line, struct hp_mountinfo *mount)
{
	*strchrnul(line, '\n') = '\0';
	mount->subtree = unescape(take_field(&line, 3));
	mount->path = unescape(take_field(&line, 0));
	mount->options = take_field(&line, 0);
	while (*line && strcmp(take_field(&line, 0), "-") != 0)
		continue;
	mount->type = take_field(&line, 0);
	mount->super_options = take_field(&line, 1);
	return *mount->super_options;
}

const char *hp_mountinfo_below(const char *subtree, const char *path)
{
	size_t len = strcmp(subtree, "/") ? strlen(subtree) : 0;

	if (strncmp(path, subtree, len) != 0 || (path[len] && path[len] != '/'))
		return NULL;
	return strcmp(path + len, "/") ? path + len : "";
}
