/* Editing one file as the options say, and naming the remedy when that fails. */
#ifndef HUGEPAGEEDIT_CHANGE_H
#define HUGEPAGEEDIT_CHANGE_H

#include "hugepageedit/targets.h"
#include "libhp/elf/file.h"

enum file_status {
	STATUS_FAILED, /* and reported */
	STATUS_SKIPPED,
	STATUS_UNCHANGED,
	STATUS_CHANGED,
	NR_STATUSES
};

/* @elf is open on @target. */
enum file_status change_file(const struct options *options, struct target *target,
			     struct hp_elf *elf);

#endif
