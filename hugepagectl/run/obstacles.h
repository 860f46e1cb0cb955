/*
 * The warnings that `run` can give before it execs the command. This delays every command, so it
 * starts no process and tries no remap.
 */
#ifndef HUGEPAGECTL_RUN_OBSTACLES_H
#define HUGEPAGECTL_RUN_OBSTACLES_H

#include "hugepagectl/spawn/launch.h"

/*
 * Prints one line when @command is static or set-id, or when the host has none of its backends.
 * With @has_report it says nothing about the host, since the report will say more.
 */
void obstacles_warn(const struct launch *launch, const char *command, bool has_report);

#endif
