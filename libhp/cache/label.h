/*
 * An image's label says which file it came from. It is an empty file "IMAGE@PATH" beside it,
 * because hugetlbfs has no extended attributes and no small files.
 */
#ifndef HP_CACHE_LABEL_H
#define HP_CACHE_LABEL_H

#include <limits.h>
#include <stdbool.h>

void hp_label_write(int dir, const char *image, const char *path);
void hp_label_remove(int dir, const char *image);
/* The name of @image's label; false without one. */
bool hp_label_find(int dir, const char *image, char label[NAME_MAX + 1]);
/* Cuts @label in two: the image's name stays, and the path is returned. NULL for no label. */
char *hp_label_split(char *label);

#endif
