#include "hugepagectl/util/table.h"

#include <string.h>

#include "hugepagectl/util/cli.h"
#include "libhp/format/format.h"

#define GAP 2 /* spaces between two columns */

void table_row(struct table *table, const char *name, const char *format, ...)
{
	char *escaped = cli_must(hp_format_name(name ? name : "")), *cells;
	va_list args;

	va_start(args, format);
	cells = cli_vtext(format, args);
	va_end(args);
	*cli_append(table->rows, table->nr_rows) = cli_text("%s%s", cells, escaped);
	free(cells);
	free(escaped);
}

/* The codes that set a colour take no room. */
static int width_of(const char *cell)
{
	int width = 0;

	for (; *cell != '\t'; cell++)
		if (*cell == '\033')
			cell += strcspn(cell, "m");
		else
			width++;
	return width;
}

static void widen(int *widths, const char *row)
{
	for (const char *end; (end = strchr(row, '\t')); row = end + 1, widths++)
		if (width_of(row) > *widths)
			*widths = width_of(row);
}

/* Spaces are printed only when text follows them. */
static void print_row(const struct table *table, const int *widths, const char *row, FILE *out)
{
	int nr_spaces = table->indent;
	const char *end;

	for (size_t i = 0; (end = strchr(row, '\t')); row = end + 1, i++) {
		int padding = widths[i] - width_of(row);
		bool is_right = table->alignment[i] == 'r';

		nr_spaces += is_right ? padding : 0;
		if (end > row) {
			fprintf(out, "%*s%.*s", nr_spaces, "", (int)(end - row), row);
			nr_spaces = 0;
		}
		nr_spaces += (is_right ? 0 : padding) + GAP;
	}
	fprintf(out, "%*s%s\n", *row ? nr_spaces : 0, "", row);
}

void table_print(struct table *table, FILE *out)
{
	int *widths = cli_must(calloc(strlen(table->alignment), sizeof(*widths)));

	for (size_t i = 0; i < table->nr_rows; i++)
		widen(widths, table->rows[i]);
	for (size_t i = 0; i < table->nr_rows; i++) {
		print_row(table, widths, table->rows[i], out);
		free(table->rows[i]);
	}
	free(widths);
	free(table->rows);
	table->rows = NULL;
	table->nr_rows = 0;
}
