/* Finds the directories of this process's cgroup and its ancestors, in cgroup v1 and v2. */
#ifndef HP_MEMORY_CGROUP_H
#define HP_MEMORY_CGROUP_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct hp_cgroup {
	const char *root, *controller;
	int version;	     /* 0 when no cgroup can have a limit */
	bool charges_pool;   /* pool pages count against memory.max too */
	char name[PATH_MAX]; /* as /proc/self/cgroup has it */
	char path[PATH_MAX]; /* its directory, without the root; empty when no mount shows it */
	size_t mount_len;    /* the start of that path which is the mount */
	int nr_hidden;	     /* levels between the mount and our cgroup namespace */
};

/*
 * @root is "", or a directory with saved copies of /proc and /sys. False when there may be a limit
 * that we cannot see. All three need the lock.
 */
bool hp_cgroup_find(struct hp_cgroup *cgroup, const char *root, const char *controller);
/* The path of one of its files, until the next call. */
const char *hp_cgroup_file(const struct hp_cgroup *cgroup, const char *name);
/* Goes to the parent. Above the top of the mount, the path is empty. */
void hp_cgroup_go_up(struct hp_cgroup *cgroup);

#endif
