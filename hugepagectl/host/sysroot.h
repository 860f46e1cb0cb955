/*
 * Files of /proc and /sys, on the live system or in a sysroot: a directory with saved copies of
 * them. @root is that directory, or HP_LIVE. Each path is a printf format and starts with a slash.
 */
#ifndef HUGEPAGECTL_HOST_SYSROOT_H
#define HUGEPAGECTL_HOST_SYSROOT_H

#include <stdbool.h>
#include <stdio.h>

#define HP_LIVE ""

static inline bool hp_sysroot_is_live(const char *root)
{
	return !*root;
}

/* NULL, with errno, when the file cannot be opened. */
FILE *hp_sysroot_open(const char *root, const char *path, ...)
	__attribute__((format(printf, 2, 3)));

/* The number that the file starts with; -1 when there is none, as for "max", or no file. */
long hp_sysroot_number(const char *root, const char *path, ...)
	__attribute__((format(printf, 2, 3)));

/*
 * The rest of the first line that starts with @key, without the blanks around it, cut to fit
 * @value. An empty @key gives the first line. False, and an empty @value, when there is none.
 */
bool hp_sysroot_field(const char *root, const char *path, const char *key, char *value,
		      size_t size);

void hp_numbers_sort(long *numbers, size_t count);

/* The N of each entry "@prefixN..." in @directory, ascending. Returns how many, at most @max. */
size_t hp_sysroot_list(const char *root, const char *directory, const char *prefix, long *numbers,
		       size_t max);

#endif
