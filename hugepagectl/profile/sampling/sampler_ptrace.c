/*
 * Sampling without perf events: attach to each thread that is running, stop it, read where it is,
 * and detach again. Threads that wait are left alone, and no thread stays traced.
 *
 * If this process is killed at any point, the kernel detaches, and the thread runs on. A thread can
 * also stop because a signal has just come for it. That signal is lost once the tracer has taken
 * the stop's status, unless the tracer passes it on. So stops are only looked at, with WNOWAIT.
 */
#include <errno.h>
#include <math.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "hugepagectl/attach/remote/cpu.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/proc/waits.h"
#include "hugepagectl/profile/sampling/sampler.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define PERIOD_SECONDS 0.002003
#define LIST_SECONDS 0.02 /* between two searches for new threads and children */
#define MAPS_SECONDS 0.2  /* for which the mappings of a process are trusted */
#define MAX_WAIT_NS 10000000
/* After each kind of work, we sleep at least so many times as long as it took. */
#define SLEEP_FACTOR 4

#define WAIT_FLAGS (WEXITED | WNOHANG | WNOWAIT | __WALL)

struct stop {
	pid_t tid;
	uintptr_t address;
};

/* A thread, when we last looked at it. */
struct seen {
	pid_t pid;
	struct thread_stat stat;
};

struct ptrace_sampler {
	struct sampler base;
	struct thread *threads;
	size_t nr_threads;
	struct waits waits;
	struct seen *seen;
	size_t nr_seen;
	struct map indexes; /* of those, by thread id */
	size_t nr_attached;
	struct stop *stops; /* of this round */
	size_t nr_stops;
	double next_round, next_list;
};

static struct seen *seen_of(struct ptrace_sampler *self, pid_t tid)
{
	size_t index = map_index(&self->indexes, "%d", tid);

	if (index >= self->nr_seen)
		*cli_append(self->seen, self->nr_seen) = (struct seen){ .pid = tid };
	return &self->seen[index];
}

/*
 * Counts the CPU time that @thread has used since the last look. The stops cannot tell how much of
 * it is in the kernel: on a busy host, a thread often waits for a CPU at the end of a system call.
 */
static struct thread_stat look_at(struct ptrace_sampler *self, struct thread thread)
{
	struct recording *recording = self->base.recording;
	struct thread_stat now = thread_stat_read(thread.pid, thread.tid);
	struct seen *seen = seen_of(self, thread.tid);
	double user = MAX(now.user_seconds - seen->stat.user_seconds, 0);

	if (self->base.is_counting) {
		recording->user_seconds += user;
		recording->cpu_seconds +=
			user + MAX(now.kernel_seconds - seen->stat.kernel_seconds, 0);
	}
	*seen = (struct seen){ thread.pid, now };
	return now;
}

/* New processes are left alone: a set-id program that starts while traced gets no privilege. */
static bool is_at_work(struct thread_stat stat)
{
	return stat.state == 'R' && stat.user_seconds + stat.kernel_seconds > 0;
}

static void sample_and_detach(struct ptrace_sampler *self, const siginfo_t *info)
{
	/* Our own stop has an event above the signal's number. */
	long passed_signal = info->si_status >> 8 ? 0 : info->si_status;
	struct cpu_view view = cpu_read_view(info->si_pid);

	/* The thread was running a moment ago, so it has only just begun to wait. */
	cpu_restart_call(info->si_pid, NULL);
	if (view.place == CPU_IN_CODE)
		*cli_append(self->stops, self->nr_stops) = (struct stop){ info->si_pid, view.pc };
	/* This fails when the thread has been killed, and then its end is still to come. */
	if (!ptrace(PTRACE_DETACH, info->si_pid, NULL, passed_signal))
		self->nr_attached -= self->nr_attached > 0;
}

static void take_events(struct ptrace_sampler *self)
{
	siginfo_t info = { 0 };

	while (!waitid(P_ALL, 0, &info, WAIT_FLAGS) && info.si_pid) {
		if (info.si_code == CLD_TRAPPED) {
			sample_and_detach(self, &info);
		} else {
			/* Its parent hears of it only after the tracer has. */
			target_reap(self->base.target, &info);
			self->nr_attached -= self->nr_attached > 0;
		}
		info.si_pid = 0;
	}
}

/* A thread that sleeps in the kernel stops much later. It is let go in a later round. */
static void await_stops(struct ptrace_sampler *self)
{
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	do
		take_events(self);
	while (self->nr_attached &&
	       sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = MAX_WAIT_NS }) > 0);
	self->nr_attached = 0;
}

static void stop_running_threads(struct ptrace_sampler *self)
{
	size_t nr_denied = 0;

	for (size_t i = 0; i < self->nr_threads; i++) {
		struct thread thread = self->threads[i];

		/* No thread stays stopped while we look at all the others. */
		if (self->nr_attached)
			take_events(self);
		if (!is_at_work(look_at(self, thread)) ||
		    waits_recall(&self->waits, thread) == WAIT_UNSAFE)
			continue;
		if (waits_may_end_by_child(&self->waits, thread, self->threads, self->nr_threads)) {
			self->base.recording->has_skipped_parents = true;
			continue;
		}
		if (ptrace(PTRACE_SEIZE, thread.tid, NULL, NULL) == 0) {
			ptrace(PTRACE_INTERRUPT, thread.tid, NULL, NULL);
			self->nr_attached++;
		} else if (errno != EPERM || ptrace(PTRACE_INTERRUPT, thread.tid, NULL, NULL)) {
			/* Nor is it ours from an earlier round. */
			nr_denied += is_at_work(look_at(self, thread));
		}
	}
	if (nr_denied > self->base.recording->nr_threads_denied)
		self->base.recording->nr_threads_denied = nr_denied;
}

/* Only when all threads run again, since this may read files. */
static void count_stops(struct ptrace_sampler *self)
{
	for (const struct stop *stop = self->stops; stop < self->stops + self->nr_stops; stop++)
		spaces_add_sample(&self->base.recording->spaces,
				  (struct thread){ seen_of(self, stop->tid)->pid, stop->tid },
				  stop->address);
	self->nr_stops = 0;
}

static double next_time(double start, double interval)
{
	double now = hp_now_seconds(), min_sleep = SLEEP_FACTOR * (now - start);

	return start + interval > now + min_sleep ? start + interval : now + min_sleep;
}

/* Ctrl-Z must not stop us while a thread waits for us. */
static void take_round(struct ptrace_sampler *self)
{
	double start = hp_now_seconds();
	sigset_t stops, before;

	sigemptyset(&stops);
	sigaddset(&stops, SIGTSTP);
	sigprocmask(SIG_BLOCK, &stops, &before);
	stop_running_threads(self);
	self->next_round = next_time(start, PERIOD_SECONDS);
	await_stops(self);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

static void list_threads(struct ptrace_sampler *self)
{
	struct thread_call call;

	free(self->threads);
	self->nr_threads = process_tree_threads(self->base.target->pid, &self->threads);
	for (size_t i = 0; i < self->nr_threads; i++)
		waits_look(&self->waits, self->threads[i], &call);
}

static double work(struct sampler *sampler)
{
	struct ptrace_sampler *self = (struct ptrace_sampler *)sampler;
	double now = hp_now_seconds();

	take_events(self);
	if (!sampler->is_counting)
		return LIST_SECONDS;
	if (now < self->next_round)
		return self->next_round - now;
	if (now >= self->next_list) {
		list_threads(self);
		self->next_list = next_time(now, LIST_SECONDS);
	}
	take_round(self);
	count_stops(self);
	return self->next_round - hp_now_seconds();
}

static void begin(struct sampler *sampler)
{
	struct ptrace_sampler *self = (struct ptrace_sampler *)sampler;

	list_threads(self);
	waits_watch(&self->waits, self->threads, self->nr_threads);
	for (size_t i = 0; i < self->nr_threads; i++)
		look_at(self, self->threads[i]);
}

static void end(struct sampler *sampler)
{
	sampler->recording->nr_lost = sampler->recording->spaces.nr_unknown;
	sampler->recording->itlb_misses = NAN;
}

static void free_sampler(struct sampler *sampler)
{
	struct ptrace_sampler *self = (struct ptrace_sampler *)sampler;

	free(self->threads);
	free(self->stops);
	free(self->seen);
	map_free(&self->indexes);
	map_free(&self->waits.counts_until);
	free(self);
}

int ptrace_sampler_open(struct target *target, struct recording *recording,
			struct sampler **sampler)
{
	struct ptrace_sampler *self;
	siginfo_t info;

	/* Before Linux 4.7, waitid() cannot wait for another process's threads. */
	if (waitid(P_ALL, 0, &info, WAIT_FLAGS) && errno != ECHILD)
		return -ENOSYS;
	/* Options with unknown bits are refused before anything else: this only asks the filter. */
	if (ptrace(PTRACE_SEIZE, target->pid, NULL, -1L) && errno != EIO && errno != EINVAL)
		return -errno;
	self = cli_must(calloc(1, sizeof(*self)));
	self->base = (struct sampler){ work, begin, end, free_sampler, recording, target, false };
	recording->method = "ptrace";
	recording->spaces.max_age = MAPS_SECONDS;
	*sampler = &self->base;
	return 0;
}
