/* Whether a job can gain, and what to do next. docs/performance.md has the evidence. */
#ifndef HUGEPAGECTL_PROFILE_VERDICT_H
#define HUGEPAGECTL_PROFILE_VERDICT_H

#include "hugepagectl/host/tlb_reach.h"
#include "hugepagectl/profile/summary.h"

enum verdict_kind {
	VERDICT_MAY_GAIN,
	VERDICT_TOO_FEW_SAMPLES,
	/* With the rest there is nothing to gain. */
	VERDICT_WAITING,
	VERDICT_KERNEL,
	VERDICT_GENERATED,
	VERDICT_FITS_TLB,
	VERDICT_CANNOT_MOVE
};

struct verdict {
	enum verdict_kind kind;
	double waiting, kernel, user; /* fractions of the job's time */
	double exposed;		      /* the fraction in code that can move and misses the iTLB */
	double exposed_at_edges;      /* the part of that which moves only with --edges */
	bool wants_edges;
	bool can_measure_live;
	struct tlb_reach reach;
	char *text;
	const char *commands[2]; /* to run next */
	size_t nr_commands;
	const char *marking; /* the same for openEuler's interface, or NULL */
};

/* @command is NULL for the process @pid that ran already, and @output when no profile was saved. */
void verdict_make(struct verdict *verdict, const struct summary *summary, char *const *command,
		  pid_t pid, const char *output);

/* The word in JSON. Released words never change. */
const char *verdict_name(enum verdict_kind kind);

#endif
