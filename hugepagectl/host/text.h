/* Page counts and names as `pool` and `dump` write them. */
#ifndef HUGEPAGECTL_HOST_TEXT_H
#define HUGEPAGECTL_HOST_TEXT_H

struct hp_pages_text {
	char text[48];
};

/* "64 pages (128.0 MiB)". Use it in place, like hp_format_size(). */
struct hp_pages_text hp_format_pages(long nr_pages);

/*
 * @name as JSON output has it: unchanged when it is valid UTF-8, else as hp_format_name() writes
 * it. The caller frees it. NULL without memory.
 */
char *hp_utf8_name(const char *name);

/* Prints hp_utf8_name() on stdout, escaped for a terminal. */
void hp_print_utf8_name(const char *name);

#endif
