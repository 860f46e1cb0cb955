/* --list and --json: a file's program headers, and what the planner makes of them. */
#ifndef HUGEPAGEEDIT_LIST_H
#define HUGEPAGEEDIT_LIST_H

#include <jansson.h>

#include "libhp/elf/file.h"

/* One member of "files", as hugepageedit(1) describes it. */
json_t *list_describe(const struct hp_elf *elf, const char *path);
/* Prints an array of those as tables, or as one JSON document. */
void list_print(json_t *files, bool as_json);

#endif
