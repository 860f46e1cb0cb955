/* The command line of `pool reserve`, and the number of pages that it asks for. */
#ifndef HUGEPAGECTL_COMMANDS_POOL_REQUEST_H
#define HUGEPAGECTL_COMMANDS_POOL_REQUEST_H

#include <stdbool.h>

struct pool_request {
	bool help; /* then nothing else is set */
	bool as_json, dry_run;
	const char *sysroot;
	const char *mount; /* or NULL */
	long nr_pages;
};

/* May run the user's command, to count its pages. Returns 0, or EXIT_ERROR after a message. */
int pool_request_parse(int argc, char **argv, struct pool_request *request);

#endif
