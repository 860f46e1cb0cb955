/* The mappings of another process, from /proc/PID/maps or smaps. */
#ifndef HUGEPAGECTL_PROC_MAPPINGS_H
#define HUGEPAGECTL_PROC_MAPPINGS_H

#include "libhp/base/maps.h"
#include "libhp/elf/file.h"

#include <stdio.h>

struct mappings {
	struct hp_mapping *items; /* in address order; they own their paths */
	size_t count;
};

/* All three return 0 or a negative errno; call mappings_free() in either case. */
int mappings_read(pid_t pid, struct mappings *mappings);
/* With their huge pages. That is slower, since the kernel walks the page tables. */
int mappings_read_huge(pid_t pid, struct mappings *mappings);
int mappings_parse(FILE *file, struct mappings *mappings);
void mappings_free(struct mappings *mappings);

/* NULL when nothing is mapped at @addr. */
const struct hp_mapping *mappings_at(const struct mappings *mappings, uintptr_t addr);

/* The bytes on huge pages in the mappings that @span touches. */
size_t mappings_huge_bytes(const struct mappings *mappings, struct hp_span span);

bool mapping_is_image(const struct hp_mapping *mapping);
/* Whether it is what a remap leaves: an image, a private copy or anonymous memory. */
bool mapping_may_be_moved(const struct hp_mapping *mapping);

/*
 * A mapping of the file whose code is at mapping @index, or NULL. For anonymous memory that is only
 * a candidate, since a JIT's code can lie next to a file too.
 */
const struct hp_mapping *mappings_owner(const struct mappings *mappings, size_t index);

/* Opens the very file of @mapping in process @pid. 0, -ENOEXEC if it is not ELF, or -ENOENT. */
int mapping_open_elf(pid_t pid, const struct hp_mapping *mapping, struct hp_elf *elf);

#endif
