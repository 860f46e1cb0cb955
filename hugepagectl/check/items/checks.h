/* The items of `hugepagectl check`. They look, and try, but change nothing. */
#ifndef HUGEPAGECTL_CHECK_ITEMS_CHECKS_H
#define HUGEPAGECTL_CHECK_ITEMS_CHECKS_H

#include "hugepagectl/check/input/rules.h"
#include "hugepagectl/check/items/checklist.h"
#include "hugepagectl/host/host.h"
#include "hugepagectl/plan/plan.h"
#include "hugepagectl/spawn/program.h"
#include "libhp/settings/settings.h"

struct hp_check {
	const struct hp_host *host;
	char *const *envp;
	struct hp_settings settings; /* from envp, and from libhp.conf in host-wide mode */
	bool is_host_wide;
	const struct hp_program *program; /* with its libraries listed; or NULL */
	const char *command;		  /* the program, as the user named it */
	struct plan plan;		  /* of the program; the caller frees it */
	bool needs_pool; /* `run` would use it, or has no shm to use instead; set by hp_check_all()
			  */
	bool suits_thp;	 /* so the host needs no pool; set by hp_check_all() */
	long nr_cached;	 /* pool pages in this user's images; set by hp_check_cache() */
	long nr_in_budget; /* the pages left of it, or LONG_MAX; set by hp_check_budget() */
	struct hp_checklist list;
};

/*
 * Finds the program @name, lists its libraries, and counts the pool pages that it needs. Returns 0,
 * or EXIT_ERROR after a message. Free @program in either case.
 */
int hp_check_study_program(struct hp_check *check, char *name, struct hp_program *program);

/* Fills check->settings, and then check->list with all of the items below. */
void hp_check_all(struct hp_check *check, const struct hp_rules *rules);

/* The base page size, glibc, transparent huge pages, and what they can give. */
void hp_check_system(struct hp_check *check);
/* The entry in ld.so.preload, and libhp.conf. Says nothing on a host that has neither. */
void hp_check_host_wide(struct hp_check *check);
/* The pages that `pool reserve` added, if the settings allow no others. */
void hp_check_budget(struct hp_check *check);
/* The mount that images would go to. */
void hp_check_cache(struct hp_check *check);
/* The pool, the cgroup's limit and the NUMA nodes. After the two above. */
void hp_check_pool(struct hp_check *check);
/* Whether thp is switched on, and can take the files. Live systems only. */
bool hp_check_suits_thp(const struct hp_check *check);
/* A real remap on each backend, the filesystem's alignment, and the program. Live systems only. */
void hp_check_runtime(struct hp_check *check);
/* libhp's own variables. */
void hp_check_variables(struct hp_check *check);
/* Needs settings.profile_path. */
void hp_check_profile(struct hp_check *check);
void hp_check_rules(struct hp_check *check, const struct hp_rules *rules);

#endif
