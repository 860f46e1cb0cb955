/* An edit in place also changes a file's other hard links, such as those in a package cache. */
#ifndef HUGEPAGEEDIT_LINKS_H
#define HUGEPAGEEDIT_LINKS_H

#include "hugepageedit/targets.h"

/*
 * Warns of each target that was edited in place and has links that the user did not ask for. No
 * filesystem lists the names of an inode, so this searches outward from the file for a second or
 * so, and for those that it misses prints a command that finds them.
 */
void links_warn(const struct targets *targets, bool dry_run);

#endif
