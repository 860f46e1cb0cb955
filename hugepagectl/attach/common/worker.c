#include "hugepagectl/attach/common/worker.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"

static void change_process(const struct work *work, pid_t parent, struct changes *changes)
{
	struct remote remote;
	enum refusal refusal = remote_open(&remote, changes->pid);

	remote.parent = parent;
	remote.max_pause = (double)work->max_pause_ms / 1000;
	changes->refusal = refusal ? refusal : work->change(&remote, work->settings, changes);
	changes->nr_pauses = remote.nr_pauses;
	changes->longest_pause = remote.longest_pause;
	memcpy(changes->forbidden_call, remote.forbidden_call, sizeof(changes->forbidden_call));
	remote_close(&remote);
}

static void run_worker(const struct work *work, pid_t pid, struct changes *changes)
{
	pid_t parent = getpid(), worker;

	memset(changes, 0, offsetof(struct changes, items));
	changes->pid = pid;
	changes->refusal = REFUSAL_CRASHED;
	process_command(pid, changes->command, sizeof(changes->command));
	fflush(NULL);
	worker = fork();
	if (worker == 0) {
		change_process(work, parent, changes);
		_exit(0);
	}
	while (worker > 0 && waitpid(worker, NULL, 0) < 0 && errno == EINTR)
		continue;
}

int work_do(const struct work *work)
{
	struct changes *changes;
	pid_t *pids;
	size_t count;

	changes = mmap(NULL, sizeof(*changes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	if (changes == MAP_FAILED)
		return cli_error("out of memory");
	/* If SIGCHLD were ignored, the worker would get no signal when a thread stops. */
	signal(SIGCHLD, SIG_DFL);
	count = hp_process_tree(work->pid, &pids);
	for (size_t i = 0; i < (work->with_descendants ? count : 1); i++) {
		if (pids[i] == getpid())
			continue;
		run_worker(work, pids[i], changes);
		if (i == 0 || changes->refusal != REFUSAL_GONE)
			work->report(changes, work->context);
	}
	free(pids);
	munmap(changes, sizeof(*changes));
	return 0;
}
