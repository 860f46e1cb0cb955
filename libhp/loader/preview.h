/* A look at a library before the loader opens it. */
#ifndef HP_LOADER_PREVIEW_H
#define HP_LOADER_PREVIEW_H

#include <stdbool.h>
#include <stddef.h>

/*
 * The length of the loader's first mapping for the file at @path, if loading it may bring in a huge
 * page: when it is large, or needs a library that is not loaded yet. Otherwise 0.
 */
size_t hp_preview_load(const char *path, bool honours_p_align);

#endif
