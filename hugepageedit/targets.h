/* The files to work on: those named, and those that -r finds, each inode once. */
#ifndef HUGEPAGEEDIT_TARGETS_H
#define HUGEPAGEEDIT_TARGETS_H

#include "hugepagectl/util/map.h"
#include "hugepageedit/options.h"

struct target {
	char **paths; /* each way in which the inode was reached; at least one */
	size_t nr_paths;
	bool is_named; /* on the command line, so it is never passed over */
};

struct targets {
	struct target *items; /* in the order found; a directory's entries by name */
	size_t count;
	struct map indexes; /* by device and inode */
};

/*
 * Symlinks are followed on the command line only. False when something could not be read: that is
 * reported, and the rest is still collected. @targets is never freed.
 */
bool targets_collect(struct targets *targets, const struct options *options);

#endif
