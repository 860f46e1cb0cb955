/*
 * A pause must make no timer late. Most waits go on with the rest of their timeout by themselves.
 * These functions see to the others.
 */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_TIMERS_H
#define HUGEPAGECTL_ATTACH_REMOTE_TIMERS_H

#include "hugepagectl/attach/remote/remote.h"
#include "hugepagectl/attach/trace/tracer.h"

/*
 * Before the pause, for a thread whose wait and call are set. Refuses a stop that would make its
 * timeout begin again.
 */
enum refusal timers_check_stop(struct remote *remote, struct tracee *thread);
/* Just before the stopped @thread goes on. */
void timers_adjust(struct remote *remote, const struct tracee *thread);

/* For so long, a pause waits for a timeout that it may not interrupt. */
#define TIMERS_MAX_WAIT_SECONDS 4

#endif
