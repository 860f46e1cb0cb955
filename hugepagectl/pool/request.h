/* The command line of `pool`, and the number of pages that `pool reserve` asks for. */
#ifndef HUGEPAGECTL_POOL_REQUEST_H
#define HUGEPAGECTL_POOL_REQUEST_H

#include "hugepagectl/plan/plan.h"

enum pool_action {
	POOL_SHOW,
	POOL_RESERVE,
	POOL_RELEASE
};

struct pool_request {
	bool help; /* then the rest is incomplete */
	enum pool_action action;
	bool as_json, dry_run;
	const char *sysroot;
	/* reserve only */
	const char *mount; /* or NULL */
	long nr_pages;
	bool makes_room;  /* adds what the job lacks, whatever is reserved already */
	bool is_for_job;  /* and not for a size; then the next two are set */
	struct plan plan; /* the caller frees it */
	struct hp_settings settings;
};

/*
 * Refuses a change unless root asks for it on the live system. May run the user's command, to count
 * its pages. Returns 0, or EXIT_ERROR after a message.
 */
int pool_request_parse(int argc, char **argv, struct pool_request *request);

bool pool_request_changes_host(const struct pool_request *request);

#endif
