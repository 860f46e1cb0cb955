/*
 * Sampling with perf events, steadily or in bursts: see pace.h.
 *
 * They are on the kernel's CPU clock, which needs no hardware counter. Every thread gets an
 * event for each CPU, since only such events can be inherited and have a buffer too. New threads
 * and children then get theirs from the kernel. Nothing is ever stopped.
 */
#include <errno.h>
#include <math.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "hugepagectl/host/host.h"
#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/proc/counter.h"
#include "hugepagectl/profile/sampling/pace.h"
#include "hugepagectl/profile/sampling/rings.h"
#include "hugepagectl/profile/sampling/sampler.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define DRAIN_SECONDS 0.05

struct figures {
	double cpu_seconds, user_seconds, misses;
};

static struct {
	struct recording *recording;
	double frequency;
	bool waits_for_exec, counts_switches;
	struct rings rings;
	struct event {
		int fd;
		bool is_clock; /* else it counts the misses of the iTLB */
	} * items;
	size_t count;
	uint64_t nr_samples, nr_switches, nr_lost; /* records in this interval */
	double since;		 /* the start of this interval, or of the time without events */
	struct figures at_start; /* of this interval */
	double off_seconds;
	double off_until;     /* 0 while there are events */
	struct figures rates; /* in the last interval, which stands for the off time after it too */
} events;

/* The records of perf_event_open(2), for the attributes below. */
struct sample_record {
	struct perf_event_header header;
	uint64_t ip;
	uint32_t pid, tid;
};

struct mmap_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t addr, len, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t prot, flags;
	char path[];
};

/* For a fork and an exit. An exec's record has the first field too. */
struct task_record {
	struct perf_event_header header;
	uint32_t pid, parent_pid, tid;
};

struct lost_record {
	struct perf_event_header header;
	uint64_t id, count;
};

static void take_mmap(struct spaces *spaces, const struct mmap_record *record)
{
	struct hp_mapping mapping = { .span = { record->addr, record->addr + record->len },
				      .offset = record->offset,
				      .device = makedev(record->major, record->minor),
				      .inode = record->inode,
				      .path = record->path };

	spaces_note_mmap(spaces, (pid_t)record->pid, &mapping, record->flags & MAP_HUGETLB);
}

static void take_record(const struct perf_event_header *header)
{
	const struct sample_record *sample = (const void *)header;
	const struct task_record *task = (const void *)header;
	struct spaces *spaces = &events.recording->spaces;

	events.nr_samples += header->type == PERF_RECORD_SAMPLE;
	events.nr_switches += header->type == PERF_RECORD_SWITCH;
	if (header->type == PERF_RECORD_SAMPLE && events.recording->is_counting)
		spaces_add_sample(spaces, (struct thread){ (pid_t)sample->pid, (pid_t)sample->tid },
				  sample->ip);
	else if (header->type == PERF_RECORD_LOST)
		events.nr_lost += ((const struct lost_record *)header)->count;
	else if (header->type == PERF_RECORD_MMAP2)
		take_mmap(spaces, (const void *)header);
	else if (header->type == PERF_RECORD_FORK && task->pid != task->parent_pid)
		spaces_note_fork(spaces, (pid_t)task->parent_pid, (pid_t)task->pid);
	else if ((header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC) ||
		 (header->type == PERF_RECORD_EXIT && task->pid == task->tid))
		spaces_forget(spaces, (pid_t)task->pid);
}

static void close_events(void)
{
	rings_free(&events.rings);
	while (events.count)
		close(events.items[--events.count].fd);
	events.nr_samples = events.nr_switches = events.nr_lost = 0;
}

/* NAN stands for no counter, or for a thread that has not run. */
static double or_zero(double count)
{
	return isnan(count) ? 0 : count;
}

/* Since the events were opened. The clocks count the kernel too, though they take no samples there.
 */
static struct figures read_events(void)
{
	struct figures sum = { .misses = NAN };
	uint64_t ns;

	for (const struct event *each = events.items; each < events.items + events.count; each++)
		if (!each->is_clock)
			sum.misses = or_zero(sum.misses) + or_zero(hp_counter_read(each->fd));
		else if (read(each->fd, &ns, sizeof(ns)) == sizeof(ns))
			sum.cpu_seconds += (double)ns / 1e9;
	return sum;
}

static int open_clock(pid_t tid, int cpu)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = (uint64_t)(1e9 / events.frequency),
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.disabled = events.waits_for_exec,
		.enable_on_exec = events.waits_for_exec,
		.inherit = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.context_switch = events.counts_switches,
		.sample_id_all = 1,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

/*
 * The kernel accepts an event on a CPU that is offline, and its buffer takes locked memory. A
 * container may show a false list, but a thread's own CPUs are always online.
 */
static int follow_thread(pid_t tid, int nr_cpus, const char *online)
{
	cpu_set_t own;
	int fd, err = 0;

	if (sched_getaffinity(tid, sizeof(own), &own))
		CPU_ZERO(&own);
	for (int cpu = 0; cpu < MAX(nr_cpus, CPU_SETSIZE) && !err; cpu++) {
		if (!CPU_ISSET(cpu, &own) && (cpu >= nr_cpus || !hp_list_has(online, cpu)))
			continue;
		fd = open_clock(tid, cpu);
		if (fd == -ENODEV)
			continue;
		if (fd < 0)
			return fd;
		*cli_append(events.items, events.count) = (struct event){ fd, true };
		err = rings_attach(&events.rings, cpu, fd);
	}
	fd = err ? -1 : hp_counter_open(&hp_itlb_misses, tid, events.waits_for_exec);
	if (fd >= 0)
		*cli_append(events.items, events.count) = (struct event){ fd, false };
	return err;
}

/* The list comes first: a thread that is born later inherits its events, and must not get more. */
static int open_events(void)
{
	struct recording *recording = events.recording;
	int nr_cpus = (int)sysconf(_SC_NPROCESSORS_CONF), err = 0;
	pid_t top = recording->pid, last_read = 0;
	struct thread *threads;
	size_t count = process_tree_threads(top, &threads);
	char online[4096];

	hp_sysroot_field(HP_LIVE, "/sys/devices/system/cpu/online", "", online, sizeof(online));
	recording->nr_threads_denied = 0;
	for (size_t i = 0; i < count && !err; i++) {
		err = follow_thread(threads[i].tid, nr_cpus, online);
		if (!err && threads[i].pid != last_read)
			spaces_read(&recording->spaces, threads[i]);
		last_read = err ? last_read : threads[i].pid;
		if (threads[i].pid != top && (err == -EACCES || err == -EPERM))
			recording->nr_threads_denied++;
		else if (err != -ESRCH)
			continue;
		err = 0;
	}
	free(threads);
	return err || events.count ? err : -ESRCH;
}

static void count_time(double now)
{
	struct recording *recording = events.recording;
	double seconds = recording->is_counting ? now - events.since : 0;

	recording->cpu_seconds += events.rates.cpu_seconds * seconds;
	recording->user_seconds += events.rates.user_seconds * seconds;
	recording->itlb_misses += events.rates.misses * seconds;
	events.since = now;
}

/* Where there are many switches, it is mostly their records that a full buffer has lost. */
static struct interval end_interval(void)
{
	struct figures now = read_events();
	double time = hp_now_seconds(), seconds = time - events.since;
	struct interval interval = { events.frequency, seconds,
				     now.cpu_seconds - events.at_start.cpu_seconds, 0 };

	rings_drain(&events.rings, take_record);
	if (events.nr_switches > events.nr_samples) {
		events.nr_switches += events.nr_lost;
		events.nr_lost = 0;
	}
	interval.nr_switches = (double)events.nr_switches;
	events.rates = (struct figures){ interval.cpu_seconds / seconds,
					 (double)(events.nr_samples + events.nr_lost) /
						 events.frequency / seconds,
					 (now.misses - events.at_start.misses) / seconds };
	count_time(time);
	events.recording->nr_lost += events.recording->is_counting ? events.nr_lost : 0;
	events.nr_samples = events.nr_switches = events.nr_lost = 0;
	events.at_start = now;
	return interval;
}

/* A process that starts and ends while the events are off is missed. */
static void switch_on(void)
{
	count_time(hp_now_seconds());
	events.at_start = (struct figures){ 0 };
	events.off_until = 0;
	events.waits_for_exec = false;
	open_events();
}

static void switch_off(const struct interval *interval)
{
	rings_drain(&events.rings, take_record);
	close_events();
	/* A server is often idle for a moment, and will then go on as before. */
	if (!pace_is_idle(interval)) {
		events.frequency = pace_wants_bursts(interval) ? BURST_HZ : STEADY_HZ;
		events.off_seconds = pace_off_seconds(interval);
	}
	events.off_until = hp_now_seconds() + events.off_seconds;
}

static double work(void)
{
	bool is_burst = events.counts_switches && events.frequency > STEADY_HZ;
	double now = hp_now_seconds();
	struct interval interval;

	child_reap(&events.recording->command);
	if (now < events.off_until)
		return MIN(events.off_until - now, DRAIN_SECONDS);
	if (events.off_until > 0) {
		switch_on();
		return is_burst ? BURST_SECONDS : DRAIN_SECONDS;
	}
	if (is_burst || events.nr_switches >= MIN_SWITCHES) {
		interval = end_interval();
		if (is_burst || pace_wants_bursts(&interval))
			switch_off(&interval);
	} else {
		rings_drain(&events.rings, take_record);
	}
	return DRAIN_SECONDS;
}

static void count_until_now(void)
{
	if (events.off_until > 0)
		count_time(hp_now_seconds());
	else
		end_interval();
}

static void end(void)
{
	count_until_now();
	close_events();
	events.off_until = INFINITY;
}

static int open_sampler(struct recording *recording)
{
	struct rlimit limit;
	int err;

	events.recording = recording;
	events.frequency = recording->frequency > 0 ? recording->frequency : STEADY_HZ;
	events.waits_for_exec = recording->command.argv;
	events.counts_switches = recording->frequency <= 0;
	events.since = hp_now_seconds();
	/* A command has been forked by now, and keeps the limit that it had. */
	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	err = open_events();
	if (err)
		close_events();
	return err;
}

const struct sampler perf_sampler = { "perf", open_sampler, work, count_until_now, end };
