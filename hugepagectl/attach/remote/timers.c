#include "hugepagectl/attach/remote/timers.h"

#include <math.h>
#include <sys/param.h>

#include "hugepagectl/attach/remote/gadgets.h"
#include "hugepagectl/util/clock.h"
#include "libhp/base/sys.h"

#define MAX_LATE_SECONDS 0.1 /* a wait that is younger may begin again */
#define NS_PER_SECOND 1000000000

/* A struct timespec, or with microseconds a struct timeval. */
struct duration {
	long seconds, parts;
};

/* Negative if it cannot be read, or is endless. */
static double read_duration(const struct remote *remote, uintptr_t at, long parts_per_second)
{
	struct duration duration;

	if (!at || !remote_read(remote, at, &duration, sizeof(duration)) ||
	    duration.seconds > INT32_MAX)
		return -1;
	return (double)duration.seconds + (double)duration.parts / (double)parts_per_second;
}

static bool write_duration(const struct remote *remote, uintptr_t at, long parts_per_second,
			   double seconds)
{
	long parts = (long)(MAX(seconds, 0) * (double)parts_per_second);
	struct duration duration = { parts / parts_per_second, parts % parts_per_second };

	return remote_write(remote, at, &duration, sizeof(duration));
}

/*
 * The timeout, if we can give the call a shorter one; else negative. That changes a register, which
 * only libc is sure not to use afterwards. A new struct needs a place that no signal frame can
 * overwrite, and only x86-64 has one: the far end of its red zone.
 */
static double changeable_timeout(const struct remote *remote, const struct thread_call *call)
{
	const struct hp_mapping *code = mappings_at(&remote->mappings, call->pc);
	int index = waits_timeout_index(call);

	if (!code || !gadgets_is_system_code(code))
		return -1;
	if (waits_timeout_ms(call))
		return waits_timeout_ms(call) / 1000.0;
	return HP_BY_ARCH(index, 0) ? read_duration(remote, call->args[index], NS_PER_SECOND) : -1;
}

static size_t *has_timed_socket(struct remote *remote, const struct tracee *thread)
{
	return map_at(&remote->waits.timed_sockets, "%d", thread->tid);
}

/*
 * A wait that is older than our first look may have been restarted by an earlier command. A thread
 * that has woken, but not run yet, is still in its call, and a stop would hide its timeout.
 */
enum refusal timers_check_stop(struct remote *remote, struct tracee *thread)
{
	struct thread id = { remote->pid, thread->tid };
	double asleep, began, timeout;
	enum refusal refusal;
	char state;

	if (thread->wait != WAIT_TIMED &&
	    !(thread->wait == WAIT_MAY_BE_TIMED && *has_timed_socket(remote, thread)))
		return REFUSAL_NONE;
	thread->nr_sleeps = thread_count_sleeps(id, &state);
	asleep = thread_seconds_asleep(id);
	if (isnan(asleep) && (state == 'R' || state == 'S'))
		return REFUSAL_TIMER;
	began = hp_now_seconds() - asleep;
	refusal =
		asleep >= 0 && asleep < TIMERS_MAX_WAIT_SECONDS ? REFUSAL_TIMER : REFUSAL_TRANSFER;
	if (state != 'S')
		return state == 'R' && asleep >= MAX_LATE_SECONDS ? refusal : REFUSAL_NONE;
	timeout = thread->call.number < 0 ? -1 : changeable_timeout(remote, &thread->call);
	if (asleep >= 0 && asleep < timeout)
		thread->deadline = began + timeout;
	if (thread->deadline > 0 ||
	    (asleep >= 0 && asleep < MAX_LATE_SECONDS && began > remote->first_look))
		return REFUSAL_NONE;
	return refusal;
}

static void shorten(const struct remote *remote, const struct tracee *thread)
{
	const struct thread_call *call = &thread->call;
	double rest = MAX(thread->deadline - hp_now_seconds(), 0);
	uintptr_t place = call->sp - CPU_RED_ZONE;

	if (waits_timeout_ms(call))
		cpu_set_argument(thread->tid, 3, (uint64_t)(rest * 1000 + 0.5));
	else if (write_duration(remote, place, NS_PER_SECOND, rest))
		cpu_set_argument(thread->tid, waits_timeout_index(call), place);
}

/* ppoll() and select() write the rest of their timeout back at a stop, and lose the time since. */
static void take_off(const struct remote *remote, const struct tracee *thread, int index,
		     long parts_per_second)
{
	uintptr_t at = thread->call.args[index];
	double rest = read_duration(remote, at, parts_per_second);

	if (rest > 0 && cpu_will_repeat(thread->tid, &thread->call))
		write_duration(remote, at, parts_per_second,
			       rest - (hp_now_seconds() - thread->stopped_at));
}

void timers_adjust(struct remote *remote, const struct tracee *thread)
{
	long number = thread->call.number;

	/* The kernel restarts a socket's call by itself, unless there is a timeout. */
	if (thread->wait == WAIT_MAY_BE_TIMED && number >= 0 && thread->is_restarted)
		*has_timed_socket(remote, thread) = true;
	if (thread->deadline > 0 && cpu_will_repeat(thread->tid, &thread->call))
		shorten(remote, thread);
	else if (number == SYS_ppoll || number == SYS_pselect6)
		take_off(remote, thread, number == SYS_ppoll ? 2 : 4, NS_PER_SECOND);
#ifdef __x86_64__
	else if (number == SYS_select)
		take_off(remote, thread, 4, NS_PER_SECOND / 1000);
#endif
}
