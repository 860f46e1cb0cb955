/* Why a whole process is left as it is. A segment has reasons of its own: libhp/plan/reason.h. */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_REFUSAL_H
#define HUGEPAGECTL_ATTACH_REMOTE_REFUSAL_H

enum refusal {
	REFUSAL_NONE,
	REFUSAL_GONE,
	REFUSAL_DENIED,
	REFUSAL_TRACED,
	REFUSAL_FILTER_UNKNOWN,
	REFUSAL_FILTER_FORBIDS,
	REFUSAL_UNSUPPORTED,
	REFUSAL_STUCK,
	REFUSAL_CRASHED,
	/* These can be temporary, so they are reported only after many tries. */
	REFUSAL_TRANSFER,
	REFUSAL_NO_THREAD,
	REFUSAL_SLOW,
	REFUSAL_TIMER /* REFUSAL_TRANSFER for a wait that may end soon; only between two tries */
};

/* The word in JSON. Released words never change. */
const char *refusal_name(enum refusal refusal);
/* The cause and the remedy. */
const char *refusal_text(enum refusal refusal);

#endif
