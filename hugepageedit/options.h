/* The command line. */
#ifndef HUGEPAGEEDIT_OPTIONS_H
#define HUGEPAGEEDIT_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

struct options {
	bool mark_all;
	bool mark_code;
	size_t *indexes; /* one for each -i; the caller frees it */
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
	char **paths;
	size_t nr_paths;
};

enum parsed {
	PARSED_WORK,
	PARSED_DONE, /* the help or the version was printed */
	PARSED_ERROR /* and said so */
};

enum parsed options_parse(int argc, char **argv, struct options *options);

#endif
