#include "hugepagectl/attach/common/swap.h"

#include <sched.h>
#include <string.h>

#include "hugepagectl/attach/remote/descriptor.h"
#include "hugepagectl/attach/remote/gadgets.h"
#include "hugepagectl/attach/remote/timers.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

/* Checking and unmapping so much takes a few tenths of a millisecond. */
#define MAX_CHUNK_SIZE (8 * HP_HUGE_SIZE)
#define COMPARE_SIZE 16384
#define RETRY_US 20000
#define GAP_US 1000 /* between two pauses, so that the threads really run */

bool swap_can_map(int fd, int prot)
{
	long addr = hp_sys(mmap, 0, HP_HUGE_SIZE, prot, MAP_PRIVATE | MAP_NORESERVE, fd, 0);

	return addr >= 0 && !hp_sys(munmap, addr, HP_HUGE_SIZE);
}

static bool equals_file(const struct remote *remote, const struct hp_source *source,
			struct hp_span span)
{
	char in_memory[COMPARE_SIZE], in_file[COMPARE_SIZE];

	for (uintptr_t at = span.start; at < span.end; at += COMPARE_SIZE) {
		struct hp_span part =
			hp_span_common(span, (struct hp_span){ at, at + COMPARE_SIZE });

		if (!remote_read(remote, at, in_memory, hp_span_len(part)) ||
		    hp_source_read(source, part, in_file) ||
		    memcmp(in_memory, in_file, hp_span_len(part)) != 0)
			return false;
	}
	return true;
}

bool swap_finds_patch(const struct remote *remote, const struct hp_source *source,
		      struct hp_span span)
{
	struct hp_span run;

	while (hp_span_len(run = hp_source_next_private(source, &span)))
		if (!equals_file(remote, source, run))
			return true;
	return false;
}

static bool take_first(const struct hp_mapping *mapping, void *first)
{
	*(struct hp_mapping *)first = *mapping;
	return false;
}

/* HP_OK when the process still maps at that place what was seen there. */
static enum hp_reason check_mapping(const struct swaps *swaps, const struct swap *swap)
{
	const struct hp_mapping *seen = &swap->seen;
	const char *maps = swaps->remote->maps.text;
	struct hp_mapping now = { 0 };

	if (!seen->span.end)
		return hp_source_check_by(swaps->source, maps, swap->span);
	hp_mappings_visit(maps, swap->span.start, take_first, &now);
	if (now.span.start <= swap->span.start && swap->span.end <= now.span.end &&
	    now.is_private && now.prot == seen->prot && now.inode == seen->inode &&
	    now.device == seen->device &&
	    (!now.inode || now.span.start - now.offset == seen->span.start - seen->offset))
		return HP_OK;
	return HP_MAPPING_CHANGED;
}

static enum hp_reason check(const struct swaps *swaps, const struct swap *swap, bool compares_all)
{
	enum hp_reason reason = check_mapping(swaps, swap);

	if (reason || (compares_all ? equals_file(swaps->remote, swaps->source, swap->span) :
				      !swap_finds_patch(swaps->remote, swaps->source, swap->span)))
		return reason;
	/* Outside a pause, the bytes also differ when the library has just been unloaded. */
	reason = check_mapping(swaps, swap);
	return reason ? reason : HP_MODIFIED;
}

enum hp_reason swap_verify(const struct swaps *swaps, const struct swap *swap)
{
	return check(swaps, swap, swap->seen.span.end);
}

/* Returns an address, or a negative errno. */
static long map_part(struct injector *injector, const struct hp_source *source, struct hp_part part,
		     long remote_fd)
{
	return inject(injector, mmap, part.span.start, hp_span_len(part.span),
		      hp_source_prot(source, part), MAP_PRIVATE | MAP_FIXED, remote_fd,
		      part.offset);
}

/* hp_source_map_back() for the other process. */
static void fill_holes(struct injector *injector, const struct hp_source *source,
		       struct hp_span span)
{
	for (size_t i = 0; i < source->segment->nr_parts; i++) {
		struct hp_part part = hp_part_clip(source->segment->parts[i], span);
		long remote_fd;

		if (!hp_span_len(part.span) ||
		    remote_read(injector->remote, part.span.start, &(char){ 0 }, 1) ||
		    (remote_fd = descriptor_pass(injector, source->file.fd)) < 0)
			continue;
		map_part(injector, source, part, remote_fd);
		inject(injector, close, remote_fd);
	}
}

static enum hp_reason map_chunk(const struct swaps *swaps, struct injector *injector,
				const struct swap *chunk, long remote_fd)
{
	const struct hp_source *source = swaps->source;
	uintptr_t start = chunk->span.start;
	size_t len = hp_span_len(chunk->span);
	long result = remote_fd;

	for (size_t i = 0; chunk->fd == SWAP_FILE && result >= 0 && i < source->segment->nr_parts;
	     i++) {
		struct hp_part part = hp_part_clip(source->segment->parts[i], chunk->span);

		if (hp_span_len(part.span))
			result = map_part(injector, source, part, remote_fd);
	}
	if (chunk->fd != SWAP_FILE && result >= 0)
		result = inject(injector, mmap, start, len,
				source->segment->prot | source->extra_prot,
				chunk->flags | MAP_FIXED, remote_fd, chunk->offset);
	if (result < 0) {
		fill_holes(injector, source, chunk->span);
		return hp_reason_of(result, HP_REFUSED);
	}
	if (chunk->advice)
		inject_if_allowed(injector, madvise, start, len, chunk->advice);
	/* msync() with MS_INVALIDATE changes nothing, and fails with EBUSY on locked memory. */
	if (injector->has_locked_memory &&
	    inject_if_allowed(injector, msync, swaps->loaded->on_file.span.start, 1,
			      MS_INVALIDATE) == -EBUSY)
		inject_if_allowed(injector, mlock, start, len);
	return HP_OK;
}

/* In a pause, every byte of an anonymous copy is compared again, so those pages go one by one. */
static bool can_grow_by(const struct swap *chunk, const struct swap *next)
{
	size_t len = hp_span_len(chunk->span);

	return !next->reason && next->span.start == chunk->span.end && len < MAX_CHUNK_SIZE &&
	       next->seen.span.start == chunk->seen.span.start &&
	       (next->seen.inode || !next->seen.span.end) && next->fd == chunk->fd &&
	       next->advice == chunk->advice &&
	       (next->fd == SWAP_FILE || next->offset == chunk->offset + len);
}

static size_t next_due(const struct swaps *swaps, size_t index)
{
	while (index < swaps->count &&
	       (swaps->items[index].reason || swaps->items[index].is_tried ||
		swaps->items[index].fd == -1))
		index++;
	return index;
}

/* Anything may have changed since the last pause. Returns the next swap that is due. */
static size_t do_chunk(const struct swaps *swaps, size_t first, struct injector *injector,
		       long remote_fd)
{
	struct swap chunk = swaps->items[first];
	size_t end = first + 1;

	while (end < swaps->count && can_grow_by(&chunk, &swaps->items[end]))
		chunk.span.end = swaps->items[end++].span.end;
	chunk.reason = check(swaps, &chunk, false);
	chunk.is_tried = !chunk.reason;
	if (chunk.is_tried)
		chunk.reason = map_chunk(swaps, injector, &chunk, remote_fd);
	for (size_t i = first; i < end; i++) {
		swaps->items[i].reason = chunk.reason;
		swaps->items[i].is_tried = chunk.is_tried;
	}
	return next_due(swaps, end);
}

/* At least one chunk is done in each pause, or the work might never end. */
static void do_chunks(const struct swaps *swaps, size_t next, struct injector *injector)
{
	int fd = swaps->items[next].fd;
	long remote_fd = descriptor_pass(injector, fd == SWAP_FILE ? swaps->source->file.fd : fd);

	while (!injector->refusal) {
		double start = hp_now_seconds();

		next = do_chunk(swaps, next, injector, remote_fd);
		if (next == swaps->count || swaps->items[next].fd != fd ||
		    !pause_has_time(injector->pause, hp_now_seconds() - start))
			break;
	}
	if (remote_fd >= 0)
		inject(injector, close, remote_fd);
}

struct attempt {
	const struct swaps *swaps;
	size_t next;
	enum refusal refusal;
};

/* Without priority, a thread that we resume can take our CPU while the others are still stopped. */
static void *make_pause(void *context)
{
	static struct injector injector;
	struct attempt *attempt = context;
	const struct swaps *swaps = attempt->swaps;
	enum refusal refusal;
	struct pause pause;

	hp_sys(sched_setscheduler, 0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
	refusal = pause_begin(&pause, swaps->remote);
	if (!refusal) {
		if (!inject_begin(&injector, &pause) && attempt->next < swaps->count)
			do_chunks(swaps, attempt->next, &injector);
		refusal = inject_end(&injector);
	}
	attempt->refusal = pause_end(&pause) ?: refusal;
	return NULL;
}

/* With signals blocked, only SIGKILL can end us during a pause, and only SIGSTOP can delay us. */
static enum refusal try_pause(const struct swaps *swaps, size_t next)
{
	struct attempt attempt = { swaps, next, REFUSAL_CRASHED };
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	tracer_run_in_thread(make_pause, &attempt);
	sigprocmask(SIG_SETMASK, &before, NULL);
	/* In a killed process our calls fail at once, but it can end only after we detach. */
	return attempt.refusal && process_has_ended(swaps->remote->pid) ? REFUSAL_GONE :
									  attempt.refusal;
}

static enum refusal try_next(const struct swaps *swaps, size_t next)
{
	struct remote *remote = swaps->remote;
	bool has_gadgets = gadgets_find(remote), may_write = remote_allow_writes(remote);
	double start;

	remote_find_thread(remote);
	if (process_has_ended(remote->pid) ||
	    !remote_read(remote, remote->random_at, &(char){ 0 }, 1))
		return REFUSAL_GONE;
	if (!may_write || !has_gadgets)
		return may_write ? REFUSAL_UNSUPPORTED : REFUSAL_DENIED;
	/* Before Linux 6.11, finding one mapping means reading all those below it. */
	start = hp_now_seconds();
	if (next < swaps->count)
		check_mapping(swaps, &swaps->items[next]);
	return hp_now_seconds() - start < remote->max_pause / 3 ? try_pause(swaps, next) :
								  REFUSAL_SLOW;
}

/* A denial may not last: ptrace also refuses a thread that another thread's exec is ending. */
static int max_tries(const struct remote *remote, enum refusal refusal)
{
	if (refusal == REFUSAL_DENIED)
		return 3;
	return refusal < REFUSAL_TRANSFER ? 1 : remote->max_tries;
}

static enum refusal take_first_look(struct remote *remote)
{
	struct thread *threads = NULL;
	struct proc_status status;
	size_t count = 0;

	proc_status_read(remote->pid, remote->thread, &status);
	if (proc_status_number(&status, "TracerPid") > 0)
		return REFUSAL_TRACED;
	if (remote->memory == -EACCES || remote->memory == -EPERM)
		return REFUSAL_DENIED;
	remote->first_look = hp_now_seconds();
	process_add_threads(remote->pid, &threads, &count);
	waits_watch(&remote->waits, threads, count);
	free(threads);
	return REFUSAL_NONE;
}

/* Makes one pause, which may take many tries. */
static enum refusal pause_once(const struct swaps *swaps)
{
	struct remote *remote = swaps->remote;
	enum refusal refusal = remote->first_look > 0 ? REFUSAL_NONE : take_first_look(remote);
	double end_of_wait = hp_now_seconds() + TIMERS_MAX_WAIT_SECONDS;
	int nr_tries = 0;

	if (refusal)
		return refusal;
	do {
		if (remote->parent && getppid() != remote->parent)
			_exit(0);
		if (refusal || remote->nr_pauses)
			hp_sys_sleep_us(refusal ? RETRY_US : GAP_US);
		refusal = try_next(swaps, next_due(swaps, 0));
		/* New threads have new stacks. */
		if (refusal == REFUSAL_NO_THREAD && remote_read_mappings(remote))
			return REFUSAL_GONE;
		nr_tries += refusal != REFUSAL_TIMER || hp_now_seconds() >= end_of_wait;
	} while (refusal && nr_tries < max_tries(remote, refusal));
	return refusal == REFUSAL_TIMER ? REFUSAL_TRANSFER : refusal;
}

enum refusal swaps_check_process(struct remote *remote)
{
	return remote->nr_pauses ? REFUSAL_NONE : pause_once(&(struct swaps){ .remote = remote });
}

enum refusal swaps_run(const struct swaps *swaps)
{
	enum refusal refusal = REFUSAL_NONE;

	while (!refusal && next_due(swaps, 0) < swaps->count)
		refusal = pause_once(swaps);
	return refusal;
}
