/* The command line. */
#ifndef HUGEPAGEEDIT_OPTIONS_H
#define HUGEPAGEEDIT_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

struct options {
	bool mark_all;
	bool mark_code;
	size_t *indexes; /* one for each -i */
	size_t nr_indexes;
	bool unmark;
	bool align;
	bool unalign;
	bool list;
	bool json;
	bool recursive;
	bool dry_run;
	bool replace;
	bool verbose;
	bool version;
	char **paths; /* ends with NULL */
};

#endif
