/* Reading a directory without libc. */
#ifndef HP_BASE_LISTING_H
#define HP_BASE_LISTING_H

#include <stdint.h>

struct hp_listing {
	int fd; /* a negative errno when it could not be opened; the caller closes it */
	long at, len;
	_Alignas(8) char records[512];
};

/* Opens @path, relative to @dir. */
void hp_listing_open(struct hp_listing *listing, int dir, const char *path);
/* The next name, which lasts until the next call; NULL at the end. */
const char *hp_listing_next(struct hp_listing *listing);

#endif
