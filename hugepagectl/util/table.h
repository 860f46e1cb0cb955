/*
 * Text in aligned columns. A tab ends each cell. What follows the last tab of a row takes no part
 * in the alignment, so a long file name, or a row without tabs, widens no column.
 */
#ifndef HUGEPAGECTL_UTIL_TABLE_H
#define HUGEPAGECTL_UTIL_TABLE_H

#include <stdio.h>

struct table {
	const char *alignment; /* a letter for each column: 'l' for left, 'r' for right */
	int indent;
	char **rows;
	size_t nr_rows;
};

/* Adds a row. It ends with @name, escaped; that may be NULL. */
void table_row(struct table *table, const char *name, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Prints the rows and frees them. */
void table_print(struct table *table, FILE *out);

#endif
