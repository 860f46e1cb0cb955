/* The functions of an ELF file, by address. */
#ifndef HUGEPAGECTL_PERF_MAP_SYMBOLS_H
#define HUGEPAGECTL_PERF_MAP_SYMBOLS_H

#include <libelf.h>

#include "libhp/elf/file.h"

struct hp_symbol {
	struct hp_span span; /* at a bias of 0 */
	const char *name;
	bool is_global;
};

struct hp_symbols {
	struct hp_symbol *list; /* in address order, without overlaps; one name of each alias */
	size_t nr_symbols;
	Elf *elf, *debug_elf; /* they own the names */
	int debug_fd;
};

/*
 * Reads the first that exists of: @file's .symtab; that of its separate debug file, found by
 * build id in @root/usr/lib/debug; its .dynsym. With none of them the list is empty. Returns 0 or
 * a negative errno. @file must stay open until hp_symbols_free(), which is due in either case.
 */
int hp_symbols_read(const struct hp_elf *file, const char *root, struct hp_symbols *symbols);
void hp_symbols_free(struct hp_symbols *symbols);

#endif
