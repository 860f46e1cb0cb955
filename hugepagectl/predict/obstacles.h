/*
 * What `run` can tell beforehand; afterwards the command has taken its place. Every command pays
 * for this, so it starts no process, and tries no remap.
 */
#ifndef HUGEPAGECTL_PREDICT_OBSTACLES_H
#define HUGEPAGECTL_PREDICT_OBSTACLES_H

#include "hugepagectl/launch/launch.h"

/*
 * Prints one line when @command is static or set-id, or lacks a pool or alignment. @options are the
 * words that the user typed before it, and end where it begins.
 * With @has_report, it leaves the host to that report, which knows more.
 */
void obstacles_warn(const struct launch *launch, char *const *options, char *const *command,
		    bool has_report);

#endif
