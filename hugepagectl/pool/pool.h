/* The three actions of `hugepagectl pool`. Each returns the exit code. */
#ifndef HUGEPAGECTL_POOL_POOL_H
#define HUGEPAGECTL_POOL_POOL_H

#include "hugepagectl/host/record.h"
#include "hugepagectl/plan/plan.h"
#include "hugepagectl/util/cli.h"

/* Except for show and in a dry run, the record's lock is held. */
struct pool_request {
	bool as_json, dry_run;
	struct hp_host host;
	struct hp_record record;
	json_t *steps; /* see pool_step() */
	/* reserve only */
	const char *mount; /* or NULL */
	long nr_pages;
	bool makes_room; /* adds what the job lacks, whatever is reserved already */
	bool is_for_job; /* and not for a size; then the next two are set */
	struct plan plan;
	struct hp_settings settings;
};

int pool_show(struct pool_request *request);
int pool_reserve(struct pool_request *request);
int pool_release(struct pool_request *request);

/*
 * Each change of the host begins with this. It notes the shell command that has the same effect,
 * and returns false in a dry run. The commands keep no record, and do not check what is in use.
 */
bool pool_step(struct pool_request *request, const char *command);
void pool_print_steps(const struct pool_request *request);

/* Whether @directory is the top of a hugetlbfs mount with 2 MiB pages. */
bool pool_is_mounted(const struct hp_host *host, const char *directory);

/* The live pool in the directory @sysfs. */
struct hp_pool pool_read(const char *sysfs);
/* Returns 0 or a negative errno. The kernel may give fewer pages and still succeed. */
int pool_resize(const char *sysfs, long nr_pages);
#define POOL_RESIZE_COMMAND "echo %ld > " HP_POOL_SYSFS "/nr_hugepages"

#endif
