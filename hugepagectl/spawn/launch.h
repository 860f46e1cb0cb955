/* The options that `run`, `plan`, `bench` and `cache warm` share, and the environment they mean. */
#ifndef HUGEPAGECTL_SPAWN_LAUNCH_H
#define HUGEPAGECTL_SPAWN_LAUNCH_H

#include "hugepagectl/util/options.h"
#include "libhp/settings/settings.h"

/* All zeros is `run` without options. */
struct launch {
	bool marked;
	bool is_bare;	   /* started without `run`: only the values below are set */
	bool assumes_pool; /* for a plan of the pool that the user is going to reserve */
	bool avoids_thp;   /* by default, since thp would make a baseline run's files huge too */
	const char *values[HP_NR_VARIABLES]; /* what the options set; NULL leaves the variable */
	struct hp_job job;		     /* set by launch_start_job() */
	struct hp_profile *profile;	     /* set by launch_load_profile() */
};

enum {
	LAUNCH_MARKED = 0x1000,
	LAUNCH_SEGMENTS,
	LAUNCH_BACKEND,
	LAUNCH_ONLY,
	LAUNCH_SKIP,
	LAUNCH_EDGES,
	LAUNCH_PER_NODE,
	LAUNCH_ALIGN,
	LAUNCH_PROFILE,
	LAUNCH_SYMBOLS
};

/* clang-format off */
#define LAUNCH_ROW(launch, name, value, variable, help) \
	{ name, value, help, .take = launch_take, .context = (launch), .key = (variable) }
/* These choose pages and images, also in a process that runs already. */
#define LAUNCH_SELECTION_ROWS(launch, kinds, backends) \
	LAUNCH_ROW(launch, "profile", "FILE", LAUNCH_PROFILE, "only the hot pages, from hugepagectl profile -o FILE"), \
	LAUNCH_ROW(launch, "marked", NULL, LAUNCH_MARKED, "only the segments that hugepageedit marked"), \
	LAUNCH_ROW(launch, "segments", "LIST", LAUNCH_SEGMENTS, "from " kinds " (default: code)"), \
	LAUNCH_ROW(launch, "backend", "LIST", LAUNCH_BACKEND, "in order, from " backends), \
	LAUNCH_ROW(launch, "only", "GLOBS", LAUNCH_ONLY, "only files that match, such as libtorch*,libLLVM*"), \
	LAUNCH_ROW(launch, "skip", "GLOBS", LAUNCH_SKIP, "no files that match"), \
	LAUNCH_ROW(launch, "edges", NULL, LAUNCH_EDGES, "also the partial pages at the ends of code"), \
	LAUNCH_ROW(launch, "per-node", NULL, LAUNCH_PER_NODE, "one image for each NUMA node"), \
	LAUNCH_ROW(launch, "symbols", NULL, LAUNCH_SYMBOLS, "put symbols into shared images, for crash traces")
#define LAUNCH_ROWS(launch) \
	LAUNCH_SELECTION_ROWS(launch, "code,rodata,data", "pool,thp,shm,copy (default: thp,shm, and\n" \
			      "pool before them if one was given to libhp)"), \
	LAUNCH_ROW(launch, "align", "WHEN", LAUNCH_ALIGN, "auto, or off to leave load addresses alone")
/* clang-format on */

bool launch_take(const struct cli_option *option, const char *value);

/*
 * After the last option: reads the profile that they or the environment name, if any. It stays
 * until the process ends. Returns 0, or EXIT_ERROR after a message.
 */
int launch_load_profile(struct launch *launch);
/* Loads the profile of @settings. Returns NULL, or a message. */
const char *launch_try_profile(struct hp_settings *settings);

/* The settings that the command's runtime will have, ignoring the sections of libhp.conf. */
void launch_settings(const struct launch *launch, struct hp_settings *settings);

/* Gives the command a job's cache, if it would use one. @argv is the end of main()'s. */
void launch_start_job(struct launch *launch, char *const *argv);

/*
 * Changes this process's environment so that a command and its children run on huge pages. Returns
 * 0, or EXIT_ERROR after a message.
 */
int launch_export(const struct launch *launch);

/* LD_PRELOAD with @preload last, since sanitizers insist on being first. */
const char *launch_preload_list(const char *preload);

#endif
