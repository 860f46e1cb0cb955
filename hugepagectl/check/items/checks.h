/* The items of `hugepagectl check`. They look, and try, but change nothing. */
#ifndef HUGEPAGECTL_CHECK_ITEMS_CHECKS_H
#define HUGEPAGECTL_CHECK_ITEMS_CHECKS_H

#include "hugepagectl/check/input/rules.h"
#include "hugepagectl/host/tlb_reach.h"
#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/spawn/program.h"
#include "hugepagectl/util/cli.h"

struct hp_check {
	/* Set by the caller */
	const struct hp_host *host;
	const struct hp_rules *rules;
	char *const *envp;
	bool as_json; /* otherwise each item is printed at once */
	/* The result */
	json_t *items;
	size_t nr_findings;
	bool suits_thp; /* so the host needs no pool */
	struct tlb_reach reach;
	/* What the items share */
	struct hp_settings settings; /* from envp, and from libhp.conf in host-wide mode */
	bool is_live, is_host_wide;
	struct hp_program program; /* without a path, if none was named */
	struct plan plan;	   /* of the program */
	bool needs_pool;	   /* `run` would use it, or has no shm to use instead */
	long nr_cached;		   /* pool pages in this user's images; set by hp_check_cache() */
	long nr_in_budget; /* the pages left of it, or LONG_MAX; set by hp_check_host_wide() */
	/* By reason, the fix that an item has given. A trial that fails for it gives the same. */
	const char *fixes[HP_NR_REASONS];
};

/* @command names the program, or is NULL. Returns 0, or EXIT_ERROR after a message. */
int hp_check_all(struct hp_check *check, char *command);

/* Adds an item. It is a finding if it has a @fix. */
void hp_check_add(struct hp_check *check, const char *name, const char *summary, const char *fix,
		  const char *why);
#define hp_check_ok(check, name, ...) hp_check_add(check, name, cli_format(__VA_ARGS__), NULL, NULL)

/* The base page size, glibc, transparent huge pages, and what they can give. */
void hp_check_system(struct hp_check *check);
/* The entry in ld.so.preload, libhp.conf, and the budget, where the host has them. */
void hp_check_host_wide(struct hp_check *check);
/* The mount that images would go to. */
void hp_check_cache(struct hp_check *check);
/* The pool, the cgroup's limit and the NUMA nodes. After the two above. */
void hp_check_pool(struct hp_check *check);
/* A real remap on each backend, the filesystem's alignment, and the program. Live systems only. */
void hp_check_runtime(struct hp_check *check);
/* libhp's own variables, the profile, and the user's rules. */
void hp_check_variables(struct hp_check *check);

#endif
