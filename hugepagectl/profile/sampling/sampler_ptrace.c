/*
 * Sampling without perf events: attach to each thread that is running, stop it, read where it is,
 * and detach again. Threads that wait are left alone, and no thread stays traced.
 */
#include <errno.h>
#include <math.h>
#include <sys/param.h>
#include <sys/ptrace.h>

#include "hugepagectl/attach/trace/cpu.h"
#include "hugepagectl/attach/trace/tracer.h"
#include "hugepagectl/profile/sampling/sampler.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define PERIOD_SECONDS 0.002003
#define LIST_SECONDS 0.02 /* between two searches for new threads and children */
#define MAPS_SECONDS 0.2  /* for which the mappings of a process are trusted */
#define MAX_WAIT_SECONDS 0.01
/* After each kind of work, we sleep at least so many times as long as it took. */
#define SLEEP_FACTOR 4

static struct {
	struct recording *recording;
	struct tracer tracer;
	struct thread *threads;
	size_t nr_threads;
	struct waits waits;
	struct thread_stat *stats; /* at the last look, for each thread of the tracer */
	size_t nr_stats;
	struct stop {
		struct thread thread;
		uintptr_t address;
	} * stops; /* of this round */
	size_t nr_stops;
	double next_round, next_list;
} self;

/*
 * Counts the CPU time that @thread has used since the last look. The stops cannot tell how much of
 * it is in the kernel: on a busy host, a thread often waits for a CPU at the end of a system call.
 *
 * Returns whether it runs. A new one does not count: a set-id program that starts while it is
 * traced gets no privilege.
 */
static bool look_at(struct thread thread)
{
	const struct tracee *tracee = tracer_find(&self.tracer, thread.pid, thread.tid);
	struct thread_stat now = thread_stat_read(thread.pid, thread.tid), *before;
	double user;

	while (self.nr_stats < self.tracer.count)
		*cli_append(self.stats, self.nr_stats) = (struct thread_stat){ 0 };
	before = &self.stats[tracee - self.tracer.threads];
	user = MAX(now.user_seconds - before->user_seconds, 0);
	if (self.recording->is_counting) {
		self.recording->user_seconds += user;
		self.recording->cpu_seconds +=
			user + MAX(now.kernel_seconds - before->kernel_seconds, 0);
	}
	*before = now;
	return now.state == 'R' && now.user_seconds + now.kernel_seconds > 0;
}

/* Lets @thread go if it has stopped, and then all others that have. */
static void sample_stopped(struct tracee *thread)
{
	for (; thread; thread = tracer_take_event(&self.tracer, false)) {
		struct cpu_view view;

		if (thread->state != TRACEE_STOPPED)
			continue;
		view = cpu_read_view(thread->tid);
		if (view.place == CPU_IN_CODE)
			*cli_append(self.stops, self.nr_stops) = (struct stop){
				{ thread->pid ? thread->pid : thread->tid, thread->tid }, view.pc
			};
		tracer_release(&self.tracer, thread);
	}
}

static void stop_running_threads(void)
{
	size_t nr_denied = 0;

	for (const struct thread *each = self.threads; each < self.threads + self.nr_threads;
	     each++) {
		/* No thread stays stopped while we look at all the others. */
		if (self.tracer.nr_running)
			sample_stopped(tracer_take_event(&self.tracer, false));
		if (!look_at(*each) || waits_recall(&self.waits, *each) == WAIT_UNSAFE)
			continue;
		if (waits_may_end_by_child(&self.waits, *each, self.threads, self.nr_threads))
			self.recording->has_skipped_parents = true;
		else if (tracer_interrupt(&self.tracer,
					  tracer_find(&self.tracer, each->pid, each->tid)))
			nr_denied += look_at(*each);
	}
	self.recording->nr_threads_denied = MAX(self.recording->nr_threads_denied, nr_denied);
}

static double next_time(double start, double interval)
{
	double now = hp_now_seconds();

	return MAX(start + interval, now + SLEEP_FACTOR * (now - start));
}

/* A thread that sleeps in the kernel stops much later. It is let go in a later round. */
static void take_round(void)
{
	double start = hp_now_seconds(), deadline;
	size_t nr_late = self.tracer.nr_running;
	sigset_t suspend = SIGNALS(SIGTSTP), before;

	/* Ctrl-Z must not stop us while a thread waits for us. */
	sigprocmask(SIG_BLOCK, &suspend, &before);
	stop_running_threads();
	self.next_round = next_time(start, PERIOD_SECONDS);
	deadline = hp_now_seconds() + MAX_WAIT_SECONDS;
	while (self.tracer.nr_running > nr_late && hp_now_seconds() < deadline)
		sample_stopped(tracer_await_event(&self.tracer));
	sigprocmask(SIG_SETMASK, &before, NULL);
	/* Only when all threads run again, since this may read files. */
	for (size_t i = 0; i < self.nr_stops; i++)
		spaces_add_sample(&self.recording->spaces, self.stops[i].thread,
				  self.stops[i].address);
	self.nr_stops = 0;
}

static void list_threads(void)
{
	free(self.threads);
	self.nr_threads = process_tree_threads(self.recording->pid, &self.threads);
	for (size_t i = 0; i < self.nr_threads; i++)
		waits_look(&self.waits, self.threads[i], &(struct thread_call){ 0 });
}

static double work(void)
{
	double now = hp_now_seconds();

	sample_stopped(tracer_take_event(&self.tracer, false));
	if (!self.recording->is_counting)
		return LIST_SECONDS;
	if (now < self.next_round)
		return self.next_round - now;
	if (now >= self.next_list) {
		list_threads();
		self.next_list = next_time(now, LIST_SECONDS);
	}
	take_round();
	/* The round may have taken the SIGCHLD of an event that has come since. */
	sample_stopped(tracer_take_event(&self.tracer, false));
	return self.next_round - hp_now_seconds();
}

static void begin(void)
{
	list_threads();
	waits_watch(&self.waits, self.threads, self.nr_threads);
	for (size_t i = 0; i < self.nr_threads; i++)
		look_at(self.threads[i]);
}

static void end(void)
{
	self.recording->itlb_misses = NAN;
}

static int open_sampler(struct recording *recording)
{
	self.recording = recording;
	self.tracer.child = &recording->command;
	recording->spaces.max_age = MAPS_SECONDS;
	/* Options with unknown bits are refused before anything else: this only asks the filter. */
	if (ptrace(PTRACE_SEIZE, recording->pid, NULL, -1L) && errno != EIO && errno != EINVAL)
		return -errno;
	return 0;
}

const struct sampler ptrace_sampler = { "ptrace", open_sampler, work, begin, end };
