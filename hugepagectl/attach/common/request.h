/* What the commands `attach` and `detach` have in common: their options, and their report. */
#ifndef HUGEPAGECTL_ATTACH_COMMON_REQUEST_H
#define HUGEPAGECTL_ATTACH_COMMON_REQUEST_H

#include <jansson.h>

#include "hugepagectl/attach/common/worker.h"
#include "hugepagectl/util/table.h"

/* clang-format off */
#define CHANGE_OPTIONS \
	{ "tree", no_argument, NULL, 't' }, \
	{ "max-pause", required_argument, NULL, 'p' }, \
	{ "json", no_argument, NULL, 'j' }, \
	{ "help", no_argument, NULL, 'h' }

#define CHANGE_HELP \
	"     --tree            its descendants too\n" \
	"     --max-pause MS    the longest that its threads may be stopped (default: 10)\n" \
	"     --json            print JSON\n" \
	" -h, --help            show this help\n"
/* clang-format on */

struct change_request {
	struct work work;
	bool json, help;
	/* The heading of the table, a row that ends with @name, and the same as JSON. */
	const char *heading;
	void (*add_row)(struct table *table, const char *name, const struct change *change);
	json_t *(*describe)(const struct change *change);
	/* The sums over all processes. */
	size_t huge_bytes, returned_bytes, freed_bytes;
	hp_reasons reasons;
	bool has_success; /* and not only pages that the kernel had made huge by itself */
	bool is_refused, has_refused_descendant;
	json_t *processes;
};

/* Takes one result of getopt_long(). False, with a message, for a bad value; false for '?'. */
bool change_option(struct change_request *request, int option);

/* Does the work on the PID in @operands, and reports. Returns 0, or EXIT_ERROR after a message. */
int change_run(struct change_request *request, const char *command, char **operands);

#endif
