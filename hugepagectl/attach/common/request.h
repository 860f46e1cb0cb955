/*
 * What `attach` and `detach` have in common: their options, their worker and their report.
 *
 * Each process is changed by a child of ours, the worker. Its changes to its own ids and CPUs end
 * with it. If we are killed, the worker first finishes the pause that it is in.
 */
#ifndef HUGEPAGECTL_ATTACH_COMMON_REQUEST_H
#define HUGEPAGECTL_ATTACH_COMMON_REQUEST_H

#include <jansson.h>
#include <limits.h>

#include "hugepagectl/attach/remote/remote.h"
#include "hugepagectl/util/options.h"
#include "hugepagectl/util/table.h"
#include "libhp/plan/outcome.h"

#define MAX_CHANGES 1024
#define MAX_PAUSE_MS 60000

/* For `attach` one segment, and for `detach` one file. */
struct change {
	char path[PATH_MAX];
	enum hp_kind kind;
	size_t size;
	struct hp_span pages;
	struct hp_remap_outcome outcome; /* its huge bytes are from smaps, afterwards */
	size_t returned_bytes;		 /* to the file */
};

/* What the worker has done to one process. It is shared memory: its pointers are the worker's. */
struct changes {
	struct remote remote;
	enum refusal refusal;
	size_t freed_bytes; /* of images that nobody uses any more */
	size_t count;
	struct change items[MAX_CHANGES];
};

/* A new entry for @path. When the list is full, it takes the place of the last one. */
struct change *changes_add(struct changes *changes, const char *path);

struct change_request {
	bool with_descendants, json;
	long max_pause_ms;	     /* 0 for the default */
	struct hp_settings settings; /* for `attach` */
	/* Runs in the worker, with changes->remote open. */
	enum refusal (*change)(struct changes *changes, const struct change_request *request);
	/* The heading of the table, a row that ends with @name, and the same as JSON. */
	const char *heading;
	void (*add_row)(struct table *table, const char *name, const struct change *change);
	json_t *(*describe)(const struct change *change);
	/* The sums over all processes. */
	size_t huge_bytes, returned_bytes, freed_bytes;
	hp_reasons reasons;
	bool has_success; /* and not only pages that the kernel had made huge by itself */
	bool has_refused_descendant;
};

/* clang-format off */
#define CHANGE_ROWS(request) \
	{ "tree", NULL, "its descendants too", .flag = &(request)->with_descendants }, \
	{ "max-pause", "MS", "the longest that its threads may be stopped (default: 10)", \
	  .number = &(request)->max_pause_ms, 1, MAX_PAUSE_MS }, \
	OPTION_JSON(&(request)->json)
/* clang-format on */

/* Does the work on the PID in @operands, and reports. Returns 0, or EXIT_ERROR after a message. */
int change_run(struct change_request *request, const char *command, char **operands);

#endif
