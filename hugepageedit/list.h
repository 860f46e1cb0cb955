/* --list and --json: a file's program headers, and the huge pages in them. */
#ifndef HUGEPAGEEDIT_LIST_H
#define HUGEPAGEEDIT_LIST_H

#include <jansson.h>

#include "libhp/elf/file.h"

/* Prints @elf as a table; with @as_json, adds the same data to the array @listed instead. */
void list_file(json_t *listed, const struct hp_elf *elf, const char *path, bool as_json);

#endif
