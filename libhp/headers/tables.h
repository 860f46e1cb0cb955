/*
 * With HUGEPAGE_SYMBOLS, a shared image of code is an ELF file. Crash handlers and profilers open
 * the path that /proc/self/maps shows for an address, and look for its symbols there.
 *
 *	| ELF header, one PT_LOAD, section headers, tables, padding | the code's huge pages |
 *
 * The tables are the library's symbol and unwind tables, with its own addresses. Every section
 * keeps its index, since symbols refer to that, but the others have no bytes.
 *
 * Tools find the load address in different ways, and some assume that a file's first mapping is its
 * first PT_LOAD. They all agree only if the image is one run of pages. Code in several pieces
 * therefore gets no tables: no name is better than a wrong one. For the same reason the image has
 * no build id, which would lead tools to a debug file with the library's layout.
 */
#ifndef HP_HEADERS_TABLES_H
#define HP_HEADERS_TABLES_H

#include <elf.h>

#include "libhp/plan/extents.h"

#define HP_MAX_TABLES 5 /* section names, symbols, their names, .eh_frame and .eh_frame_hdr */

struct hp_tables {
	size_t len; /* whole huge pages; 0 without tables */
	size_t count;
	struct hp_table {
		size_t index;	   /* of the section */
		uint64_t from, to; /* its offset in the file, and in the image */
		uint64_t len;
	} items[HP_MAX_TABLES];
};

/* Lays out the tables of the file @fd, which has @size bytes, for an image of @pages. */
void hp_tables_find(int fd, uint64_t size, const struct hp_extents *pages,
		    struct hp_tables *tables);

/*
 * Fills @page, which starts as zeros, with the huge page at @offset of the tables. @code is what
 * the image holds, at a bias of 0. Returns 0 or a negative errno.
 */
int hp_tables_read(const struct hp_tables *tables, int fd, struct hp_span code, size_t offset,
		   void *page);

#endif
