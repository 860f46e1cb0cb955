#include "hugepagectl/attach/remote/chunks.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "hugepagectl/attach/remote/descriptor.h"
#include "hugepagectl/attach/remote/gadgets.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define MAX_TRIES 40
#define RETRY_US 20000
#define GAP_US 1000 /* between two pauses, so that the threads really run */

void chunks_add(struct chunks *chunks, struct hp_span span, size_t max_len)
{
	while (hp_span_len(span)) {
		uintptr_t end = hp_round_down(span.start, HP_HUGE_SIZE) + max_len;
		struct hp_span chunk = hp_span_common(span, (struct hp_span){ 0, end });

		*cli_append(chunks->items, chunks->count) = chunk;
		span.start = chunk.end;
	}
}

/* Without priority, a thread that we resume can take our CPU while the others are still stopped. */
static void set_realtime(bool is_on)
{
	struct sched_param priority = { .sched_priority = is_on };

	hp_sys(sched_setscheduler, 0, is_on ? SCHED_FIFO : SCHED_OTHER, &priority);
}

static void do_chunks(struct injector *injector, const struct chunk_work *work, size_t *next)
{
	long remote_fd = work->fd < 0 ? -EBADF : descriptor_pass(injector, work->fd);
	double took = 0;

	/* At least one chunk is done in each pause, or the work might never end. */
	for (bool is_first = true; *next < work->chunks.count && !injector->refusal &&
				   (is_first || pause_has_time(injector->pause, took));
	     is_first = false) {
		double start = hp_now_seconds();

		work->run(work->context, injector, work->chunks.items[(*next)++], remote_fd);
		took = hp_now_seconds() - start;
	}
	if (remote_fd >= 0)
		inject(injector, close, remote_fd);
}

/* With signals blocked, only SIGKILL can end us during a pause, and only SIGSTOP can delay us. */
static enum refusal try_pause(struct remote *remote, const struct chunk_work *work, size_t *next)
{
	static struct injector injector;
	enum refusal refusal, at_end;
	sigset_t all, before;
	struct pause pause;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	set_realtime(true);
	refusal = pause_begin(&pause, remote);
	if (!refusal) {
		if (!inject_begin(&injector, &pause))
			do_chunks(&injector, work, next);
		refusal = inject_end(&injector);
	}
	at_end = pause_end(&pause);
	set_realtime(false);
	sigprocmask(SIG_SETMASK, &before, NULL);
	/* In a killed process our calls fail at once, but it can end only after we detach. */
	if (refusal && process_has_ended(remote->pid))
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
static bool is_quick_to_check(const struct remote *remote, struct hp_span chunk)
{
	double start = hp_now_seconds();

	hp_mappings_visit(remote->other.maps, chunk.start, stop_at_first, NULL);
	return hp_now_seconds() - start < remote->max_pause / 3;
}

static enum refusal try_next(struct remote *remote, const struct chunk_work *work, size_t *next)
{
	bool has_gadgets = gadgets_find(remote);

	remote_find_thread(remote);
	if (process_has_ended(remote->pid) ||
	    !remote_read(remote, remote->random_at, &(char){ 0 }, 1))
		return REFUSAL_GONE;
	if (!has_gadgets)
		return REFUSAL_UNSUPPORTED;
	if (!is_quick_to_check(remote, work->chunks.items[*next]))
		return REFUSAL_SLOW;
	return try_pause(remote, work, next);
}

/* A denial may not last: ptrace also refuses a thread that another thread's exec is ending. */
static int max_tries(enum refusal refusal)
{
	if (refusal == REFUSAL_DENIED)
		return 3;
	return refusal < REFUSAL_TRANSFER ? 1 : MAX_TRIES;
}

enum refusal chunks_run(struct remote *remote, const struct chunk_work *work)
{
	enum refusal refusal = REFUSAL_NONE;
	int nr_tries = 0;

	for (size_t next = 0; next < work->chunks.count;) {
		if (remote->parent && getppid() != remote->parent)
			_exit(0);
		hp_sys_sleep_us(refusal ? RETRY_US : GAP_US);
		refusal = try_next(remote, work, &next);
		nr_tries = refusal ? nr_tries + 1 : 0;
		if (refusal && nr_tries >= max_tries(refusal))
			break;
		/* New threads have new stacks. */
		if (refusal == REFUSAL_NO_THREAD && remote_read_mappings(remote))
			return REFUSAL_GONE;
	}
	return refusal;
}

static void do_nothing(void *context, struct injector *injector, struct hp_span chunk,
		       long remote_fd)
{
	(void)context;
	(void)injector;
	(void)chunk;
	(void)remote_fd;
}

enum refusal chunks_check_process(struct remote *remote)
{
	struct chunk_work work = { { &(struct hp_span){ 0 }, 1 }, -1, do_nothing, NULL };
	struct thread *threads = NULL;
	struct proc_status status;
	size_t count = 0;

	proc_status_read(remote->pid, remote->thread, &status);
	if (proc_status_number(&status, "TracerPid") > 0)
		return REFUSAL_TRACED;
	if (remote->other.memory == -EACCES || remote->other.memory == -EPERM)
		return REFUSAL_DENIED;
	process_add_threads(remote->pid, &threads, &count);
	waits_watch(&remote->waits, threads, count);
	free(threads);
	return chunks_run(remote, &work);
}
