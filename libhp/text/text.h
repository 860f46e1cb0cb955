/* The text files that users write: libhp.conf, and profiles. */
#ifndef HP_TEXT_TEXT_H
#define HP_TEXT_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

struct hp_text_error {
	const char *text;  /* NULL when there is none */
	size_t line;	   /* from 1; 0 when it is about the whole file */
	int err;	   /* a negative errno, or 0 */
	bool is_untrusted; /* somebody other than root could have written the file */
};

/* Sets *@error, and returns false. */
bool hp_text_fail(struct hp_text_error *error, long err, const char *text);
/* Whether @fd, the result of an open, is a regular file. Each process reads it again. */
bool hp_text_stat(int fd, struct stat *st, struct hp_text_error *error);

/*
 * Cuts @text, which has @len bytes and room for one more, into lines, with spaces for tabs. Each
 * goes to @parse, until that returns what is wrong with one. Pure.
 */
bool hp_text_parse(char *text, size_t len, const char *(*parse)(char *line, void *context),
		   void *context, struct hp_text_error *error);

#endif
