#include "hugepagectl/bench/tree.h"

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "hugepagectl/bench/sample.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/clock.h"

#define GRACE_SECONDS 2.0
#define POLL_MICROSECONDS 10000

struct tree tree_list(pid_t root)
{
	struct tree tree = { 0 };
	size_t count = proc_has_our_pids() ? hp_process_tree(root, &tree.pids) : 0;

	if (count > 0) {
		tree.count = count - 1;
		memmove(tree.pids, tree.pids + 1, tree.count * sizeof(*tree.pids));
	}
	return tree;
}

/* Whether any living process got @signal. */
static bool signal_all(pid_t root, int signal)
{
	struct tree tree = tree_list(root);
	bool any = false;

	for (size_t i = 0; i < tree.count; i++)
		any |= !process_has_ended(tree.pids[i]) && kill(tree.pids[i], signal) == 0;
	free(tree.pids);
	return any;
}

/* A process may fork and end while the list is made, so one empty list proves nothing. */
static void signal_until_empty(pid_t root, int signal)
{
	double deadline = hp_now_seconds() + GRACE_SECONDS;
	int nr_empty = 0;

	while (nr_empty < 2 && hp_now_seconds() < deadline) {
		nr_empty = signal_all(root, signal) ? 0 : nr_empty + 1;
		usleep(POLL_MICROSECONDS);
	}
}

void tree_end(pid_t root)
{
	signal_all(root, SIGTERM);
	signal_until_empty(root, SIGCONT);
	signal_until_empty(root, SIGKILL);
}
