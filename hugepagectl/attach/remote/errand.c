#include "hugepagectl/attach/remote/errand.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "hugepagectl/attach/remote/gadgets.h"
#include "hugepagectl/attach/remote/lend.h"
#include "hugepagectl/util/clock.h"

#define MAX_TRIES 40
#define RETRY_US 20000
#define REST_US 1000 /* between two pauses, so that the threads really run */

/* Otherwise a thread that we let go can take our CPU, while the others still stand. */
static void hurry(bool is_urgent)
{
	struct sched_param priority = { .sched_priority = is_urgent };

	hp_sys(sched_setscheduler, 0, is_urgent ? SCHED_FIFO : SCHED_OTHER, &priority);
}

static void do_steps(struct injector *injector, const struct errand *errand, size_t *next)
{
	long lent = errand->fd < 0 ? -EBADF : lend_descriptor(injector, errand->fd);
	double took = 0;

	/* The first step is always taken: its pause has been paid for. */
	for (bool is_first = true; *next < errand->nr_steps && !injector->refusal &&
				   (is_first || pause_has_time(injector->pause, took));
	     is_first = false) {
		double start = hp_now_seconds();

		errand->run(errand->context, injector, errand->steps[(*next)++], lent);
		took = hp_now_seconds() - start;
	}
	if (lent >= 0)
		inject(injector, close, lent);
}

/* With signals blocked, only SIGKILL can end us during a pause, and only SIGSTOP can delay us. */
static enum refusal try_pause(struct peer *peer, const struct errand *errand, size_t *next)
{
	static struct injector injector;
	enum refusal refusal, at_end;
	sigset_t all, before;
	struct pause pause;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	hurry(true);
	refusal = pause_begin(&pause, peer);
	if (!refusal) {
		if (!inject_begin(&injector, &pause))
			do_steps(&injector, errand, next);
		refusal = inject_end(&injector);
	}
	at_end = pause_end(&pause);
	hurry(false);
	sigprocmask(SIG_SETMASK, &before, NULL);
	/* A process that is killed fails our calls at once, but has ended only when we let go. */
	if (refusal && process_has_ended(peer->pid))
		return REFUSAL_GONE;
	return at_end ? at_end : refusal;
}

static bool stop_at_first(const struct hp_mapping *mapping, void *context)
{
	(void)mapping;
	(void)context;
	return false;
}

/* Before Linux 6.11, finding one mapping means reading all those below it. */
static bool is_quick_to_check(const struct peer *peer, struct hp_span step)
{
	double start = hp_now_seconds();

	hp_mappings_visit(peer->other.maps, step.start, stop_at_first, NULL);
	return hp_now_seconds() - start < peer->max_pause / 3;
}

static enum refusal try_next(struct peer *peer, const struct errand *errand, size_t *next)
{
	bool has_gadgets = gadgets_find(peer);

	peer_find_thread(peer);
	if (process_has_ended(peer->pid) || !peer_read(peer, peer->random_at, &(char){ 0 }, 1))
		return REFUSAL_GONE;
	if (!has_gadgets)
		return REFUSAL_UNSUPPORTED;
	if (!is_quick_to_check(peer, errand->steps[*next]))
		return REFUSAL_SLOW;
	return try_pause(peer, errand, next);
}

/* The kernel also denies us a thread that another thread's exec is just ending. */
static int max_tries(enum refusal refusal)
{
	if (refusal == REFUSAL_DENIED)
		return 3;
	return refusal < REFUSAL_TRANSFER ? 1 : MAX_TRIES;
}

enum refusal errand_run(struct peer *peer, const struct errand *errand)
{
	enum refusal refusal = REFUSAL_NONE;
	int nr_tries = 0;

	for (size_t next = 0; next < errand->nr_steps;) {
		if (getppid() != peer->parent)
			_exit(0);
		hp_sys_sleep_us(refusal ? RETRY_US : REST_US);
		refusal = try_next(peer, errand, &next);
		nr_tries = refusal ? nr_tries + 1 : 0;
		if (refusal && nr_tries >= max_tries(refusal))
			break;
		/* New threads have new stacks. */
		if (refusal == REFUSAL_NO_THREAD && peer_read_mappings(peer))
			return REFUSAL_GONE;
	}
	return refusal;
}

static void do_nothing(void *context, struct injector *injector, struct hp_span step, long lent)
{
	(void)context;
	(void)injector;
	(void)step;
	(void)lent;
}

enum refusal errand_rehearse(struct peer *peer)
{
	struct errand errand = { &(struct hp_span){ 0 }, 1, -1, do_nothing, NULL };
	struct thread *threads = NULL;
	struct proc_status status;
	size_t count = 0;

	proc_status_read(peer->pid, peer->thread, &status);
	if (proc_status_number(&status, "TracerPid") > 0)
		return REFUSAL_TRACED;
	if (peer->other.memory == -EACCES || peer->other.memory == -EPERM)
		return REFUSAL_DENIED;
	process_add_threads(peer->pid, &threads, &count);
	waits_watch(&peer->waits, threads, count);
	free(threads);
	return errand_run(peer, &errand);
}
