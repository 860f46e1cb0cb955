#include "hugepagectl/bench/census.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/proc/usage.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"

/* Threads are followed too, because they may fork. */
#define TRACE_OPTIONS \
	(PTRACE_O_TRACEEXIT | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)

#define MIN_SECONDS 1e-6 /* where the CPU time cannot be read, all processes count the same */

/* One file, summed over the processes that had it. */
struct file_sum {
	char *path;
	size_t code_bytes; /* the most */
	double seconds, huge_byte_seconds;
};

struct file_sums {
	struct file_sum *files;
	size_t nr_files;
	struct map indexes;
};

/* What the tracer sends first. For each file, its huge bytes and its path with a NUL follow. */
struct totals {
	size_t code_bytes, huge_bytes, nr_files;
};

static void count_process(struct file_sums *sums, struct thread thread)
{
	double seconds = process_cpu_seconds(thread.pid) + MIN_SECONDS;
	struct hp_usage usage;

	if (hp_usage_read(thread.tid, &usage))
		return;
	for (const struct hp_file_usage *file = usage.files; file < usage.files + usage.nr_files;
	     file++) {
		size_t i = map_index(&sums->indexes, "%s", file->path);

		if (i >= sums->nr_files)
			*cli_append(sums->files, sums->nr_files) =
				(struct file_sum){ .path = cli_text("%s", file->path) };
		sums->files[i].code_bytes = MAX(sums->files[i].code_bytes, file->code_bytes);
		sums->files[i].seconds += seconds;
		sums->files[i].huge_byte_seconds += seconds * (double)file->huge_bytes;
	}
	hp_usage_free(&usage);
}

static size_t mean_huge_bytes(const struct file_sum *file)
{
	return hp_round_down((size_t)(file->huge_byte_seconds / file->seconds) + HP_HUGE_SIZE / 2,
			     HP_HUGE_SIZE);
}

static bool send_census(const struct file_sums *sums, int fd)
{
	struct totals totals = { .nr_files = sums->nr_files };
	FILE *out = fdopen(fd, "w");

	if (!out)
		return false;
	for (size_t i = 0; i < sums->nr_files; i++) {
		totals.code_bytes += sums->files[i].code_bytes;
		totals.huge_bytes += mean_huge_bytes(&sums->files[i]);
	}
	fwrite(&totals, sizeof(totals), 1, out);
	for (size_t i = 0; i < sums->nr_files; i++) {
		fwrite(&(size_t){ mean_huge_bytes(&sums->files[i]) }, sizeof(size_t), 1, out);
		fwrite(sums->files[i].path, strlen(sums->files[i].path) + 1, 1, out);
	}
	return fclose(out) == 0;
}

/* Leaves @census unknown when the tracer ended before it had sent everything. */
static void receive_census(FILE *in, struct hp_census *census)
{
	struct totals totals;

	if (fread(&totals, sizeof(totals), 1, in) != 1)
		return;
	*census = (struct hp_census){ .is_known = true,
				      .code_bytes = totals.code_bytes,
				      .huge_bytes = totals.huge_bytes };
	census->files = cli_must(calloc(totals.nr_files + 1, sizeof(*census->files)));
	while (census->nr_files < totals.nr_files) {
		struct hp_census_file *file = &census->files[census->nr_files++];
		size_t capacity = 0;

		if (fread(&file->huge_bytes, sizeof(file->huge_bytes), 1, in) != 1 ||
		    getdelim(&file->path, &capacity, '\0', in) < 0 || feof(in)) {
			hp_census_free(census);
			return;
		}
	}
}

/* The main thread may end long before the others, which can still load libraries. */
static void note_exit(struct file_sums *sums, pid_t tid)
{
	struct proc_status status;
	pid_t pid;

	proc_status_read(tid, tid, &status);
	pid = (pid_t)proc_status_number(&status, "Tgid");
	if (pid == tid || (pid > 0 && thread_state(pid, pid) == 'Z'))
		count_process(sums, (struct thread){ pid, tid });
}

/* Lets a stopped tracee go on as if nobody watched: it gets its signals, and SIGSTOP holds. */
static void resume(pid_t tid, int status)
{
	int event = status >> 16;
	long signal = WSTOPSIG(status);

	if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		ptrace(PTRACE_LISTEN, tid, NULL, NULL);
	else
		ptrace(PTRACE_CONT, tid, NULL, event ? 0 : signal);
}

/* Counts the descendants of @starter until it ends. Whether it succeeded. */
static bool follow(pid_t starter, struct file_sums *sums)
{
	int status;
	pid_t tid;

	while ((tid = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) > 0) {
		if (!WIFSTOPPED(status)) {
			if (tid == starter)
				return status == 0;
			continue;
		}
		if (status >> 16 == PTRACE_EVENT_EXIT && tid != starter)
			note_exit(sums, tid);
		resume(tid, status);
	}
	return false;
}

/* Waits to be traced, so that the command is traced from its first instruction. */
static _Noreturn void run_starter(const struct hp_command *command, const int go_pipe[2])
{
	struct hp_sample sample;
	char go;

	close(go_pipe[1]);
	if (read(go_pipe[0], &go, 1) != 1 || hp_sample_take(command, NULL, &sample))
		_exit(EXIT_FAILURE);
	_exit(sample.status ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* A process of its own, because its exit releases whatever the command has left running. */
static _Noreturn void run_tracer(const struct hp_command *command, int out)
{
	struct file_sums sums = { 0 };
	pid_t starter;
	int go_pipe[2];

	if (pipe2(go_pipe, O_CLOEXEC))
		_exit(EXIT_FAILURE);
	starter = fork();
	if (starter == 0) {
		close(out);
		run_starter(command, go_pipe);
	}
	if (starter < 0 || ptrace(PTRACE_SEIZE, starter, NULL, (long)TRACE_OPTIONS) ||
	    write(go_pipe[1], "", 1) != 1 || !follow(starter, &sums) || !sums.nr_files)
		_exit(EXIT_FAILURE);
	_exit(send_census(&sums, out) ? EXIT_SUCCESS : EXIT_FAILURE);
}

struct hp_census hp_census_take(const struct hp_command *command)
{
	struct hp_census census = { 0 };
	int channel[2];
	pid_t tracer;
	FILE *in;

	if (!proc_has_our_pids() || pipe2(channel, O_CLOEXEC))
		return census;
	tracer = fork();
	if (tracer == 0)
		run_tracer(command, channel[1]);
	close(channel[1]);
	in = cli_must(fdopen(channel[0], "r"));
	if (tracer > 0) {
		receive_census(in, &census);
		TEMP_FAILURE_RETRY(waitpid(tracer, NULL, 0));
	}
	fclose(in);
	return census;
}

void hp_census_free(struct hp_census *census)
{
	for (size_t i = 0; i < census->nr_files; i++)
		free(census->files[i].path);
	free(census->files);
	*census = (struct hp_census){ 0 };
}
