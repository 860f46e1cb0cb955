/*
 * Sampling with the kernel's CPU clock, which needs no hardware counter. Every thread gets an event
 * for each CPU, since only such events can be inherited and have a buffer too. New threads and
 * children then get theirs from the kernel. Nothing is ever stopped.
 */
#include <errno.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/measure/sample.h"
#include "hugepagectl/sampling/rings.h"
#include "hugepagectl/sampling/sampler.h"

/* 997 samples a second, so as not to keep step with a timer of the program. */
#define PERIOD_NS 1003009
#define DRAIN_SECONDS 0.05

struct descriptors {
	int *items;
	size_t count;
};

struct perf_sampler {
	struct sampler base;
	struct rings rings;
	struct descriptors clocks, misses;
};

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
	const struct sampler *sampler = context;
	struct spaces *spaces = &sampler->recording->spaces;

	if (header->type == PERF_RECORD_SAMPLE && sampler->is_counting)
		spaces_add_sample(spaces, (struct thread){ (pid_t)sample->pid, (pid_t)sample->tid },
				  sample->ip);
	else if (header->type == PERF_RECORD_LOST && sampler->is_counting)
		sampler->recording->nr_lost += ((const struct lost_record *)header)->count;
	else if (header->type == PERF_RECORD_MMAP2)
		take_mmap(spaces, (const void *)header);
	else if (header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC)
		spaces_note_exec(spaces, (pid_t)task->pid);
	else if (header->type == PERF_RECORD_FORK && task->pid != task->parent_pid)
		spaces_note_fork(spaces, (pid_t)task->parent_pid, (pid_t)task->pid);
	else if (header->type == PERF_RECORD_EXIT && task->pid == task->tid)
		spaces_note_exit(spaces, (pid_t)task->pid);
}

static void close_all(struct descriptors *descriptors)
{
	for (size_t i = 0; i < descriptors->count; i++)
		close(descriptors->items[i]);
	free(descriptors->items);
	*descriptors = (struct descriptors){ 0 };
}

static void close_events(struct perf_sampler *perf)
{
	rings_free(&perf->rings);
	close_all(&perf->clocks);
	close_all(&perf->misses);
}

/* The clocks count the time in the kernel too, though they take no samples there. */
static double read_cpu_seconds(const struct perf_sampler *perf)
{
	uint64_t sum = 0, ns;

	for (size_t i = 0; i < perf->clocks.count; i++)
		if (read(perf->clocks.items[i], &ns, sizeof(ns)) == sizeof(ns))
			sum += ns;
	return (double)sum / 1e9;
}

static double read_misses(const struct perf_sampler *perf)
{
	double sum = perf->misses.count ? 0 : NAN;

	for (size_t i = 0; i < perf->misses.count; i++) {
		double count = hp_counter_read(perf->misses.items[i]);

		/* A thread that has not run has no count. */
		sum += isnan(count) ? 0 : count;
	}
	return sum;
}

static double work(struct sampler *sampler)
{
	rings_drain(&((struct perf_sampler *)sampler)->rings, false, take_record, sampler);
	return DRAIN_SECONDS;
}

static void begin(struct sampler *sampler)
{
	struct perf_sampler *perf = (struct perf_sampler *)sampler;

	sampler->recording->cpu_seconds = -read_cpu_seconds(perf);
	sampler->recording->itlb_misses = -read_misses(perf);
	rings_drain(&perf->rings, true, take_record, sampler);
}

static void end(struct sampler *sampler)
{
	struct perf_sampler *perf = (struct perf_sampler *)sampler;
	struct recording *recording = sampler->recording;

	recording->cpu_seconds += read_cpu_seconds(perf);
	recording->itlb_misses += read_misses(perf);
	rings_drain(&perf->rings, true, take_record, sampler);
	recording->nr_lost += recording->spaces.nr_unknown;
	recording->user_seconds =
		(double)(recording->spaces.nr_samples + recording->nr_lost) * PERIOD_NS / 1e9;
	close_events(perf);
}

static void free_sampler(struct sampler *sampler)
{
	close_events((struct perf_sampler *)sampler);
	free(sampler);
}

static int open_clock(pid_t tid, int cpu, bool waits_for_exec)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = PERIOD_NS,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.disabled = waits_for_exec,
		.enable_on_exec = waits_for_exec,
		.inherit = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.sample_id_all = 1,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int follow_thread(struct perf_sampler *perf, pid_t tid, int nr_cpus)
{
	bool waits_for_exec = perf->base.target->argv;
	int fd, err = 0;

	for (int cpu = 0; cpu < nr_cpus && !err; cpu++) {
		fd = open_clock(tid, cpu, waits_for_exec);
		/* That CPU is offline. */
		if (fd == -ENODEV)
			continue;
		if (fd < 0)
			return fd;
		*cli_append(perf->clocks.items, perf->clocks.count) = fd;
		err = rings_attach(&perf->rings, cpu, fd);
	}
	fd = err ? -1 : hp_counter_open_for(&hp_itlb_misses, tid, waits_for_exec);
	if (fd >= 0)
		*cli_append(perf->misses.items, perf->misses.count) = fd;
	return err;
}

/* The list comes first: a thread that is born later inherits its events, and must not get more. */
static int follow_tree(struct perf_sampler *perf)
{
	struct recording *recording = perf->base.recording;
	int nr_cpus = (int)sysconf(_SC_NPROCESSORS_CONF), err = 0;
	pid_t top = perf->base.target->pid, last_read = 0;
	struct thread *threads;
	size_t count = process_tree_threads(top, &threads);

	for (size_t i = 0; i < count && !err; i++) {
		err = follow_thread(perf, threads[i].tid, nr_cpus);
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
	return err || perf->clocks.count ? err : -ESRCH;
}

/* A command has been forked by now, and keeps the limit that it had. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

int perf_sampler_open(struct target *target, struct recording *recording, struct sampler **sampler)
{
	struct perf_sampler *perf = cli_must(calloc(1, sizeof(*perf)));
	int err;

	perf->base = (struct sampler){ work, begin, end, free_sampler, recording, target, false };
	recording->method = "perf";
	raise_descriptor_limit();
	err = follow_tree(perf);
	if (err)
		free_sampler(&perf->base);
	else
		*sampler = &perf->base;
	return err;
}
