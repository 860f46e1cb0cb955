/* The actions of `hugepagectl pool`, one file each, and what they share. */
#ifndef HUGEPAGECTL_COMMANDS_POOL_H
#define HUGEPAGECTL_COMMANDS_POOL_H

#include <jansson.h>

#include "hugepagectl/host/record.h"

/* argv[0] names the action; each returns the exit code. */
int pool_show(int argc, char **argv);
int pool_reserve(int argc, char **argv);
int pool_release(int argc, char **argv);

/* Prints the help. Is EXIT_FINE. */
int pool_help(void);

/* Returns 0 for root on the live system, or else EXIT_ERROR after a message. */
int pool_check_changeable(const char *sysroot);

struct pool_state {
	struct hp_host host;
	struct hp_record record;
	int lock; /* or -1 */
};

/*
 * With @to_change, which needs root, it first waits for others that change the pool. Returns 0, or
 * EXIT_ERROR after a message and with nothing to close.
 */
int pool_open(struct pool_state *state, const char *sysroot, bool to_change);
void pool_close(struct pool_state *state);

/* Appends a shell command to @steps: @path, quoted, between @before and @after. */
void pool_add_step(json_t *steps, const char *before, const char *path, const char *after);
void pool_add_resize_step(json_t *steps, long nr_pages);
void pool_print_steps(const json_t *steps);

#endif
