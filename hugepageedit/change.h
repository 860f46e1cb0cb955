/* Editing one file as the options say, and naming the remedy when that fails. */
#ifndef HUGEPAGEEDIT_CHANGE_H
#define HUGEPAGEEDIT_CHANGE_H

#include "hugepageedit/targets.h"
#include "libhp/elf/file.h"

enum outcome {
	OUTCOME_FAILED, /* and reported */
	OUTCOME_PASSED_OVER,
	OUTCOME_UNCHANGED,
	OUTCOME_CHANGED,
	NR_OUTCOMES
};

/* @elf is open on @target. */
enum outcome change_file(const struct options *options, struct target *target, struct hp_elf *elf);

#endif
