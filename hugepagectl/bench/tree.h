/*
 * Everything that a process has started, directly or not. That process is called the root. It must
 * be a subreaper, or the children of a process that has ended would leave the tree.
 */
#ifndef HUGEPAGECTL_BENCH_TREE_H
#define HUGEPAGECTL_BENCH_TREE_H

#include <stddef.h>
#include <sys/types.h>

/* Parents come before their children, and the root is left out. The caller frees @pids. */
struct tree {
	pid_t *pids;
	size_t count;
};

/* Empty when /proc cannot be read, or belongs to another PID namespace. */
struct tree tree_list(pid_t root);

/* Ends them all, stopped ones too: with SIGTERM, and with SIGKILL two seconds later. */
void tree_end(pid_t root);

#endif
