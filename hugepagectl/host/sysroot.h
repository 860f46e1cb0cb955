/*
 * Files of /proc and /sys, on the live system or in a sysroot: a directory with saved copies of
 * them. @root is that directory, or HP_LIVE. Each path starts with a slash.
 */
#ifndef HUGEPAGECTL_HOST_SYSROOT_H
#define HUGEPAGECTL_HOST_SYSROOT_H

#include <stdbool.h>
#include <stddef.h>

#define HP_LIVE ""

static inline bool hp_sysroot_is_live(const char *root)
{
	return !*root;
}

/*
 * The rest of the first line that starts with @key, without the blanks before it, cut to fit
 * @value. An empty @key gives the first line. False, and an empty @value, when there is none.
 */
bool hp_sysroot_field(const char *root, const char *path, const char *key, char *value,
		      size_t size);

#endif
