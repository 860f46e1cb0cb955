#include "hugepagectl/profile/sampling/events.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "hugepagectl/host/host.h"
#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/proc/counter.h"
#include "hugepagectl/util/cli.h"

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

static void take_record(const struct perf_event_header *header, void *context)
{
	const struct sample_record *sample = (const void *)header;
	const struct task_record *task = (const void *)header;
	struct events *events = context;
	struct spaces *spaces = &events->recording->spaces;

	events->nr_samples += header->type == PERF_RECORD_SAMPLE;
	events->nr_switches += header->type == PERF_RECORD_SWITCH;
	if (header->type == PERF_RECORD_SAMPLE && events->recording->is_counting)
		spaces_add_sample(spaces, (struct thread){ (pid_t)sample->pid, (pid_t)sample->tid },
				  sample->ip);
	else if (header->type == PERF_RECORD_LOST)
		events->nr_lost += ((const struct lost_record *)header)->count;
	else if (header->type == PERF_RECORD_MMAP2)
		take_mmap(spaces, (const void *)header);
	else if (header->type == PERF_RECORD_FORK && task->pid != task->parent_pid)
		spaces_note_fork(spaces, (pid_t)task->parent_pid, (pid_t)task->pid);
	else if ((header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC) ||
		 (header->type == PERF_RECORD_EXIT && task->pid == task->tid))
		spaces_forget(spaces, (pid_t)task->pid);
}

void events_drain(struct events *events, bool takes_all)
{
	rings_drain(&events->rings, takes_all, take_record, events);
}

static void close_all(struct descriptors *descriptors)
{
	for (size_t i = 0; i < descriptors->count; i++)
		close(descriptors->items[i]);
	free(descriptors->items);
	*descriptors = (struct descriptors){ 0 };
}

void events_close(struct events *events)
{
	rings_free(&events->rings);
	close_all(&events->clocks);
	close_all(&events->misses);
}

/* The clocks count the time in the kernel too, though they take no samples there. */
double events_cpu_seconds(const struct events *events)
{
	uint64_t sum = 0, ns;

	for (size_t i = 0; i < events->clocks.count; i++)
		if (read(events->clocks.items[i], &ns, sizeof(ns)) == sizeof(ns))
			sum += ns;
	return (double)sum / 1e9;
}

double events_misses(const struct events *events)
{
	double sum = events->misses.count ? 0 : NAN;

	for (size_t i = 0; i < events->misses.count; i++) {
		double count = hp_counter_read(events->misses.items[i]);

		/* A thread that has not run has no count. */
		sum += isnan(count) ? 0 : count;
	}
	return sum;
}

static int open_clock(const struct events *events, pid_t tid, int cpu)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = (uint64_t)(1e9 / events->frequency),
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.disabled = events->waits_for_exec,
		.enable_on_exec = events->waits_for_exec,
		.inherit = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.context_switch = events->counts_switches,
		.sample_id_all = 1,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

/*
 * The kernel accepts an event on a CPU that is offline, and its buffer takes locked memory. A
 * container may show a false list, but a thread's own CPUs are always online.
 */
static int follow_thread(struct events *events, pid_t tid, int nr_cpus, const char *online)
{
	cpu_set_t own;
	int fd, err = 0;

	if (sched_getaffinity(tid, sizeof(own), &own))
		CPU_ZERO(&own);
	for (int cpu = 0; cpu < MAX(nr_cpus, CPU_SETSIZE) && !err; cpu++) {
		if (!CPU_ISSET(cpu, &own) && (cpu >= nr_cpus || !hp_list_has(online, cpu)))
			continue;
		fd = open_clock(events, tid, cpu);
		if (fd == -ENODEV)
			continue;
		if (fd < 0)
			return fd;
		*cli_append(events->clocks.items, events->clocks.count) = fd;
		err = rings_attach(&events->rings, cpu, fd);
	}
	fd = err ? -1 : hp_counter_open(&hp_itlb_misses, tid, events->waits_for_exec);
	if (fd >= 0)
		*cli_append(events->misses.items, events->misses.count) = fd;
	return err;
}

/* The list comes first: a thread that is born later inherits its events, and must not get more. */
int events_open(struct events *events)
{
	struct recording *recording = events->recording;
	int nr_cpus = (int)sysconf(_SC_NPROCESSORS_CONF), err = 0;
	pid_t top = recording->pid, last_read = 0;
	struct thread *threads;
	size_t count = process_tree_threads(top, &threads);
	char online[4096];

	hp_sysroot_field(HP_LIVE, "/sys/devices/system/cpu/online", "", online, sizeof(online));
	recording->nr_threads_denied = 0;
	for (size_t i = 0; i < count && !err; i++) {
		err = follow_thread(events, threads[i].tid, nr_cpus, online);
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
	return err || events->clocks.count ? err : -ESRCH;
}
