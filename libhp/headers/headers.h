/* Program headers, notes and section headers from a file, without libelf. */
#ifndef HP_HEADERS_HEADERS_H
#define HP_HEADERS_HEADERS_H

#include "libhp/plan/limits.h"
#include "libhp/plan/notes.h"

#define HP_MAX_HEADERS 32
/* A linked file has a few dozen, and those that are loaded come first. */
#define HP_MAX_SECTIONS 4096

bool hp_read_exactly(int fd, void *buffer, size_t len, uint64_t offset);
/* False for what is not a 64-bit ELF file. */
bool hp_header_read(int fd, Elf64_Ehdr *header);

/* Returns their number; 0 for what is not a 64-bit ELF file, or has too many. */
size_t hp_headers_read(int fd, Elf64_Phdr headers[HP_MAX_HEADERS]);

/* What the notes of @object, which @fd holds, say. False when they cannot be read. */
bool hp_notes_read(int fd, const struct hp_object *object, struct hp_notes *notes);

/* What the sections say about @segment of @object, and about the pages around it. */
void hp_contents_read(int fd, const struct hp_object *object, const struct hp_segment *segment,
		      struct hp_contents *contents);

#endif
