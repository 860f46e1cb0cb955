/* File name patterns. We cannot use fnmatch(): in a multibyte locale it calls malloc(). */
#ifndef HP_SETTINGS_GLOB_H
#define HP_SETTINGS_GLOB_H

#include <stdbool.h>

/*
 * Whether one of @globs matches: the whole @path if the glob has a slash, else the file name.
 * Colons, commas, semicolons or blanks separate them. Knows "*" (which also matches slashes), "?",
 * "[a-z]", "[!a-z]" and "\".
 */
bool hp_glob_any(const char *globs, const char *path);

/* False for a shell's "{a,b}", which would match nothing here. */
bool hp_glob_is_valid(const char *globs);

#endif
