/* Reads every process's parent, since not all kernels have the "children" files. */
#include "hugepagectl/proc/process_tree.h"

#include <signal.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"
#include "libhp/base/string.h"

#define KILL_SECONDS 2.0
#define POLL_MICROSECONDS 10000

size_t hp_process_tree(pid_t pid, pid_t **pids)
{
	pid_t *all;
	size_t nr_all = process_list(&all), count = 0;
	pid_t *parents = cli_must(calloc(nr_all + 1, sizeof(*parents)));

	for (size_t i = 0; i < nr_all; i++)
		parents[i] = process_parent(all[i]);
	*pids = NULL;
	*cli_append(*pids, count) = pid;
	for (size_t next = 0; next < count; next++)
		for (size_t i = 0; i < nr_all; i++)
			if (parents[i] == (*pids)[next] && all[i] != pid)
				*cli_append(*pids, count) = all[i];
	free(parents);
	free(all);
	return count;
}

size_t process_tree_threads(pid_t pid, struct thread **threads)
{
	pid_t *pids;
	size_t nr_pids = hp_process_tree(pid, &pids);
	size_t count = 0;

	*threads = NULL;
	for (size_t i = 0; i < nr_pids; i++)
		process_add_threads(pids[i], threads, &count);
	free(pids);
	return count;
}

/* Unlike the number of the call, wchan can be read without the right to trace. */
static bool awaits_last(struct thread thread)
{
	char place[64], state;
	long nr_sleeps = thread_count_sleeps(thread, &state);
	pid_t *pids;
	size_t count;

	proc_read(thread.pid, thread.tid, "wchan", place, sizeof(place));
	if (!hp_string_starts(place, "do_wait") && !hp_string_starts(place, "kernel_wait"))
		return false;
	count = hp_process_tree(thread.pid, &pids);
	free(pids);
	/* If it has woken meanwhile, it may have waited for a child that is gone by now. */
	return count == 2 && thread_count_sleeps(thread, &state) == nr_sleeps && state == 'S';
}

bool process_tree_awaits_last(pid_t pid)
{
	struct thread *threads = NULL;
	size_t count = 0;
	bool awaits = false;

	process_add_threads(pid, &threads, &count);
	for (size_t i = 0; i < count && !awaits; i++)
		awaits = awaits_last(threads[i]);
	free(threads);
	return awaits;
}

/* Whether any living process got @signal. */
static bool signal_all(pid_t root, int signal)
{
	pid_t *pids = NULL;
	size_t count = proc_has_our_pids() ? hp_process_tree(root, &pids) : 0;
	bool any = false;

	for (size_t i = 1; i < count; i++)
		any |= !process_has_ended(pids[i]) && kill(pids[i], signal) == 0;
	free(pids);
	return any;
}

/* A process may fork and end while the list is made, so one empty list proves nothing. */
static void signal_until_empty(pid_t root, int signal, double seconds)
{
	double deadline = hp_now_seconds() + seconds;
	int nr_empty = 0;

	while (nr_empty < 2 && hp_now_seconds() < deadline) {
		nr_empty = signal_all(root, signal) ? 0 : nr_empty + 1;
		usleep(POLL_MICROSECONDS);
	}
}

void process_tree_end(pid_t root, double grace_seconds)
{
	signal_all(root, SIGTERM);
	signal_until_empty(root, SIGCONT, grace_seconds);
	signal_until_empty(root, SIGKILL, KILL_SECONDS);
}
