#include "hugepagectl/status/survey.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hugepagectl/host/images.h"
#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"
#include "libhp/cache/cache.h"

#define MAX_READERS 8

/* Most of the time goes to the kernel's writing of smaps, so several threads read. */
struct reading {
	pid_t *pids;
	size_t count;
	atomic_size_t next;
	pthread_mutex_t lock; /* for the two below */
	struct survey *survey;
	struct map copies; /* the size of each private one, by its inode */
};

struct backing_names backing_names(enum backing backing)
{
	static const struct backing_names names[] = {
		{ "pool_shared", "pool", true }, { "pool_private", "pool", false },
		{ "thp", "thp", true },		 { "shm_shared", "shm", true },
		{ "shm_private", "shm", false }, { "copy", "copy", false },
		{ "kernel", "kernel", true }
	};

	return names[backing];
}

static bool is_pool_image(const struct hp_mapping *mapping)
{
	struct hp_origin origin = hp_cache_origin(mapping->path);

	return origin.backend == HP_POOL && origin.is_shared;
}

/*
 * Whether only smaps can tell if it is huge. An image on the pool always is huge, and a file can be
 * only when it is aligned.
 */
static bool is_uncertain(const struct hp_mapping *mapping)
{
	if (!hp_span_len(hp_span_interior(mapping->span)) || is_pool_image(mapping))
		return false;
	if (hp_cache_origin(mapping->path).backend != HP_SMALL)
		return true;
	return mapping->prot & PROT_EXEC &&
	       (!mapping->inode || (mapping->span.start - mapping->offset) % HP_HUGE_SIZE == 0);
}

/* smaps walks all of a process's page tables. For most processes maps says enough. */
static int read_mappings(pid_t pid, struct mappings *all)
{
	int err = mappings_read(pid, all);

	for (struct hp_mapping *each = all->items; !err && each < all->items + all->count; each++) {
		if (is_uncertain(each)) {
			mappings_free(all);
			return mappings_read_huge(pid, all);
		}
		each->is_hugetlb = is_pool_image(each);
		each->huge_bytes = each->is_hugetlb ? hp_span_len(each->span) : 0;
	}
	return err;
}

/* A profile leaves a copy in several pieces, so its size is the end of the last one. */
static void note_private_copies(struct reading *reading, const struct mappings *all)
{
	for (const struct hp_mapping *each = all->items; each < all->items + all->count; each++) {
		struct hp_origin origin = hp_cache_origin(each->path);
		size_t end = each->offset + hp_span_len(each->span), *size;

		if (!each->is_hugetlb || origin.backend != HP_POOL || origin.is_shared)
			continue;
		size = map_at(&reading->copies, "%ju", (uintmax_t)each->inode);
		if (end > *size) {
			reading->survey->private_copies.bytes += end - *size;
			*size = end;
		}
	}
	reading->survey->private_copies.count = reading->copies.count;
}

static bool count_backings(struct surveyed_process *process)
{
	const struct hp_usage *usage = &process->status.usage;
	bool has_large_code = false;

	for (struct hp_file_usage *file = usage->files; file < usage->files + usage->nr_files;
	     file++) {
		const size_t *on = file->bytes_on;

		process->bytes_in[file->shared ? BACKING_SHARED_POOL : BACKING_PRIVATE_POOL] +=
			on[HP_POOL];
		process->bytes_in[file->shared ? BACKING_SHARED_SHM : BACKING_PRIVATE_SHM] +=
			on[HP_SHM];
		process->bytes_in[BACKING_THP] += on[HP_THP];
		process->bytes_in[BACKING_COPY] += on[HP_COPY];
		process->bytes_in[BACKING_KERNEL] +=
			file->huge_bytes - on[HP_POOL] - on[HP_THP] - on[HP_SHM] - on[HP_COPY];
		has_large_code |= status_is_large(file);
	}
	return has_large_code;
}

static void add_process(struct reading *reading, pid_t pid)
{
	struct surveyed_process process = { .status.pid = pid };
	struct survey *survey = reading->survey;
	struct proc_status status;
	struct mappings mappings;
	int err = read_mappings(pid, &mappings);
	bool is_large;

	if (!err)
		hp_usage_count(&mappings, &process.status.usage);
	is_large = count_backings(&process);
	if (is_large) {
		status_complete(&process.status);
		proc_status_read(pid, pid, &status);
		process.uid = (uid_t)proc_status_number(&status, "Uid");
	} else {
		hp_usage_free(&process.status.usage);
	}
	pthread_mutex_lock(&reading->lock);
	survey->nr_unreadable += err == -EACCES || err == -EPERM;
	if (is_large) {
		note_private_copies(reading, &mappings);
		*cli_append(survey->processes, survey->nr_processes) = process;
	}
	pthread_mutex_unlock(&reading->lock);
	mappings_free(&mappings);
}

static void *read_processes(void *context)
{
	struct reading *reading = context;

	for (size_t i; (i = reading->next++) < reading->count;)
		add_process(reading, reading->pids[i]);
	return NULL;
}

static void read_all(struct reading *reading)
{
	long nr_cpus = sysconf(_SC_NPROCESSORS_ONLN), count = 0;
	pthread_t helpers[MAX_READERS - 1];

	while (count + 1 < nr_cpus && count + 1 < MAX_READERS &&
	       !pthread_create(&helpers[count], NULL, read_processes, reading))
		count++;
	read_processes(reading);
	while (count--)
		pthread_join(helpers[count], NULL);
}

static int by_code(const void *a, const void *b)
{
	const struct process_status *left = a, *right = b;
	size_t first = left->usage.code_bytes, second = right->usage.code_bytes;

	return first != second ? (first < second) - (first > second) : left->pid - right->pid;
}

static void add(struct amount *amount, size_t bytes)
{
	amount->count++;
	amount->bytes += bytes;
}

static void count_images(struct survey *survey)
{
	struct hp_images images;

	hp_images_list(NULL, &images);
	for (size_t i = 0; i < images.count; i++)
		add(images.items[i].in_use ? &survey->used_images : &survey->unused_images,
		    images.items[i].size);
	free(images.items);
}

void survey_take(struct survey *survey)
{
	struct reading reading = { .lock = PTHREAD_MUTEX_INITIALIZER, .survey = survey };

	*survey = (struct survey){ 0 };
	reading.count = process_list(&reading.pids);
	read_all(&reading);
	if (survey->nr_processes)
		qsort(survey->processes, survey->nr_processes, sizeof(*survey->processes), by_code);
	count_images(survey);
	hp_pool_read(HP_POOL_SYSFS, &survey->pool);
	map_free(&reading.copies);
	free(reading.pids);
}
