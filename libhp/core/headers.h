/* Program headers from a file, without libelf. */
#ifndef HP_HEADERS_H
#define HP_HEADERS_H

#include <elf.h>
#include <stddef.h>

#define HP_MAX_HEADERS 32

/* Returns their number; 0 for what is not a 64-bit ELF file, or has too many. */
size_t hp_headers_read(int fd, Elf64_Phdr headers[HP_MAX_HEADERS]);

#endif
