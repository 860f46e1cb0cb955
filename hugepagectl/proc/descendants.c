#include "hugepagectl/proc/descendants.h"

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/clock.h"

#define KILL_SECONDS 2.0
#define POLL_MICROSECONDS 10000

struct descendants descendants_list(pid_t root)
{
	struct descendants all = { 0 };
	size_t count = proc_has_our_pids() ? hp_process_tree(root, &all.pids) : 0;

	if (count > 0) {
		all.count = count - 1;
		memmove(all.pids, all.pids + 1, all.count * sizeof(*all.pids));
	}
	return all;
}

/* Whether any living process got @signal. */
static bool signal_all(pid_t root, int signal)
{
	struct descendants all = descendants_list(root);
	bool any = false;

	for (size_t i = 0; i < all.count; i++)
		any |= !process_has_ended(all.pids[i]) && kill(all.pids[i], signal) == 0;
	free(all.pids);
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

void descendants_end(pid_t root, double grace_seconds)
{
	signal_all(root, SIGTERM);
	signal_until_empty(root, SIGCONT, grace_seconds);
	signal_until_empty(root, SIGKILL, KILL_SECONDS);
}
