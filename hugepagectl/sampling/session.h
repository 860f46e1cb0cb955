/* One run of `profile`: when sampling begins and ends, and what the user sees meanwhile. */
#ifndef HUGEPAGECTL_SAMPLING_SESSION_H
#define HUGEPAGECTL_SAMPLING_SESSION_H

#include "hugepagectl/sampling/sampler.h"

enum session_method {
	METHOD_AUTO,
	METHOD_PERF,
	METHOD_PTRACE
};

struct session {
	/* What to do: either of the first two, and the rest. */
	pid_t pid;
	char *const *argv;
	enum session_method method;
	double delay;
	double seconds; /* 0 for as long as the target runs */
	/* Set by session_record() */
	struct target target;
	struct sampler *sampler;
	struct recording recording;
	bool is_interrupted; /* by SIGINT or SIGTERM, which only end the sampling */
};

/* Returns 0, or EXIT_ERROR after a message. Call session_free() in either case. */
int session_record(struct session *session);
/* Waits for a command that has outlived the sampling. It is never ended from here. */
void session_await_command(struct session *session);
void session_free(struct session *session);

#endif
