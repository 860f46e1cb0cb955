/* The huge pages that programs need, for `plan`, `pool reserve`, `cache warm` and `check`. */
#ifndef HUGEPAGECTL_PLAN_PLAN_H
#define HUGEPAGECTL_PLAN_PLAN_H

#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/map.h"
#include "libhp/elf/plan.h"
#include "libhp/plan/offset.h"

#define PLAN_MAX_PROCESSES 1000000

/* The offsets from a 2 MiB boundary at which a file will be loaded. See libhp/plan/offset.h. */
struct place {
	enum hp_forecast forecast;
	uintptr_t offsets[HP_MAX_OFFSETS]; /* where they are known */
	size_t nr_offsets;
};

struct planned_file {
	char *path;
	struct place place;
	long nr_pages;	/* on the pool */
	bool suits_thp; /* it is aligned, and its segments are aligned in the file too */
	bool is_stale;	/* the profile is of another build of it */
	/* Those of the kinds that are switched on, with the pages of all processes. */
	struct hp_segment_plan *segments;
	size_t nr_segments;
};

struct plan {
	struct planned_file *files;
	size_t nr_files;
	struct map indexes;		/* of the files, by device and inode */
	long nr_pages, nr_shared_pages; /* on the pool */
	long nr_shm_pages;		/* the most that shm takes if there is no pool */
	bool is_exact;			/* else nr_pages is the most that it can be */
	bool is_of_files;		/* so it lacks what they start or open later */
};

/*
 * Unless the backends are named, a plan is for a host with a pool. It is never freed.
 *
 * Both take NULL-terminated lists. The first executes nothing; the second runs the command without
 * remapping. They return 0, or EXIT_ERROR after a message.
 */
int plan_of_files(const struct launch *launch, long nr_processes, char *const *files,
		  struct plan *plan);
int plan_of_command(const struct launch *launch, long nr_processes, char *const *argv,
		    struct plan *plan);
/* From the @log of a command that has run already. */
void plan_of_log(const struct launch *launch, long nr_processes, const char *log,
		 struct plan *plan);
/* Whether thp could take every shared segment of @plan, so that the job can do without a pool. */
bool plan_suits_thp(const struct plan *plan);

#endif
