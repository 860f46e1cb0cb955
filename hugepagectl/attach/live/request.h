/* What the commands `attach` and `detach` have in common: their options, and their report. */
#ifndef HUGEPAGECTL_ATTACH_LIVE_REQUEST_H
#define HUGEPAGECTL_ATTACH_LIVE_REQUEST_H

#include <jansson.h>

#include "hugepagectl/attach/live/worker.h"

/* clang-format off */
#define LIVE_OPTIONS \
	{ "tree", no_argument, NULL, 't' }, \
	{ "max-pause", required_argument, NULL, 'p' }, \
	{ "json", no_argument, NULL, 'j' }, \
	{ "help", no_argument, NULL, 'h' }

#define LIVE_HELP \
	"     --tree            its descendants too\n" \
	"     --max-pause MS    the longest that its threads may be stopped (default: 10)\n" \
	"     --json            print JSON\n" \
	" -h, --help            show this help\n"
/* clang-format on */

struct live_request {
	struct work work;
	bool json, help;
	/* Either prints a row of the table, or gives the JSON for it. */
	const char *heading;
	void (*print)(const struct change *change);
	json_t *(*describe)(const struct change *change);
	/* The sums over all processes. */
	size_t huge_bytes, returned_bytes, freed_bytes;
	hp_reasons reasons;
	bool has_success; /* and not only pages that the kernel had made huge by itself */
	bool is_refused, has_refused_descendant;
	json_t *processes;
};

/* Takes one result of getopt_long(). False, with a message, for a bad value; false for '?'. */
bool live_option(struct live_request *request, int option);

/* Does the work on the PID in @operands, and reports. Returns 0, or EXIT_ERROR after a message. */
int live_run(struct live_request *request, const char *command, char **operands);

#endif
