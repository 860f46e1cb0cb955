#include "hugepagectl/attach/remote/refusal.h"

static const struct {
	const char *name, *text;
} refusals[] = {
	[REFUSAL_NONE] = { "ok", "" },
	[REFUSAL_GONE] = { "gone",
			   "it has ended, or has just started another program; if it still runs, try again" },
	[REFUSAL_DENIED] = { "denied",
			     "the kernel does not let us look into it; run this as root with CAP_SYS_PTRACE, and for a container run it on the host" },
	[REFUSAL_TRACED] = { "traced",
			     "a debugger or another tracer is attached to it; end that one first" },
	[REFUSAL_FILTER_UNKNOWN] = { "seccomp-unknown",
				     "it has a seccomp filter that we may not read, and that could kill it; run this as root on the host" },
	[REFUSAL_FILTER_FORBIDS] = { "seccomp",
				     "its seccomp filter forbids a system call that we need; allow the calls that docs/safety.md lists, or use --backend thp" },
	[REFUSAL_UNSUPPORTED] = { "unsupported",
				  "it has a shadow stack, dispatches its own system calls, or lacks the instructions that we need; use --backend thp" },
	[REFUSAL_STUCK] = { "stuck",
			    "one of its threads does not answer; thaw its cgroup, or wait until its disk or network answers" },
	[REFUSAL_CRASHED] = { "failed", "our own helper process failed; try again" },
	[REFUSAL_TRANSFER] = { "in-transfer",
			       "one of its threads waits in a call that a stop could cut short or make late, such as a large write; try again when that is done, or use --backend thp" },
	[REFUSAL_NO_THREAD] = { "no-thread",
				"none of its threads was in a state in which it can safely make calls for us; try again" },
	[REFUSAL_SLOW] = { "too-slow",
			   "it has too many threads or mappings, or the host is too busy, for so short a pause; allow a longer one with --max-pause" },
};

const char *refusal_name(enum refusal refusal)
{
	return refusals[refusal].name;
}

const char *refusal_text(enum refusal refusal)
{
	return refusals[refusal].text;
}
