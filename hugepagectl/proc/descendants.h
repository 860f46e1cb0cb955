/*
 * Everything that the process @root has started, directly or not. It must be a subreaper, or the
 * children of a process that has ended would be lost.
 */
#ifndef HUGEPAGECTL_PROC_DESCENDANTS_H
#define HUGEPAGECTL_PROC_DESCENDANTS_H

#include <stddef.h>
#include <sys/types.h>

/* Parents come before their children. The caller frees @pids. */
struct descendants {
	pid_t *pids;
	size_t count;
};

/* Empty when /proc cannot be read, or belongs to another PID namespace. */
struct descendants descendants_list(pid_t root);

/* Ends them all, stopped ones too: with SIGTERM, and with SIGKILL after @grace_seconds. */
void descendants_end(pid_t root, double grace_seconds);

#endif
