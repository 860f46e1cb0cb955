#include "hugepagectl/bench/census.h"

#include <sys/param.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "hugepagectl/attach/trace/tracer.h"
#include "hugepagectl/proc/usage.h"
#include "hugepagectl/util/cli.h"

/* Threads are followed too, because they may fork. */
#define TRACE_OPTIONS \
	(PTRACE_O_TRACEEXIT | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)

#define MIN_SECONDS 1e-6 /* where the CPU time cannot be read, all processes count the same */

struct counting {
	struct child command;
	struct hp_census census;
	struct map indexes; /* of its files, by path */
};

static void count_file(struct counting *counting, const struct hp_file_usage *file, double seconds)
{
	struct hp_census *census = &counting->census;
	size_t index = map_index(&counting->indexes, "%s", file->path);
	struct hp_census_file *sum;

	if (index >= census->nr_files)
		*cli_append(census->files, census->nr_files) =
			(struct hp_census_file){ .path = cli_text("%s", file->path) };
	sum = &census->files[index];
	sum->code_bytes = MAX(sum->code_bytes, file->code_bytes);
	sum->seconds += seconds;
	sum->huge_byte_seconds += seconds * (double)file->huge_bytes;
	sum->huge_bytes = hp_round_down(
		(size_t)(sum->huge_byte_seconds / sum->seconds) + HP_HUGE_SIZE / 2, HP_HUGE_SIZE);
}

/* The main thread may end long before the others, which can still load libraries. */
static void count_exit(struct counting *counting, pid_t tid)
{
	struct proc_status status;
	struct hp_usage usage;
	double seconds;
	pid_t pid;

	proc_status_read(tid, tid, &status);
	pid = (pid_t)proc_status_number(&status, "Tgid");
	if (pid != tid && (pid < 0 || thread_state(pid, pid) != 'Z'))
		return;
	seconds = process_cpu_seconds(pid) + MIN_SECONDS;
	hp_usage_read(tid, &usage);
	for (size_t i = 0; i < usage.nr_files; i++)
		count_file(counting, &usage.files[i], seconds);
	hp_usage_free(&usage);
}

static void *follow(void *context)
{
	struct counting *counting = context;
	struct child *command = &counting->command;
	struct tracer tracer = { .child = command, .only_follows = true };
	const struct tracee *thread;

	if (child_fork(command))
		return NULL;
	/* If it is not released, it exits with an error. */
	if (!ptrace(PTRACE_SEIZE, command->pid, NULL, (long)TRACE_OPTIONS))
		child_release(command);
	close(command->channel);
	while (!command->has_ended && (thread = tracer_take_event(&tracer, true))) {
		int event = thread->stop >> 8;
		bool is_group_stop = event == PTRACE_EVENT_STOP && (thread->stop & 0xff) != SIGTRAP;

		if (thread->state != TRACEE_STOPPED)
			continue;
		if (event == PTRACE_EVENT_EXIT)
			count_exit(counting, thread->tid);
		/* As if nobody watched, so SIGSTOP holds. */
		ptrace(is_group_stop ? PTRACE_LISTEN : PTRACE_CONT, thread->tid, NULL, NULL);
	}
	tracer_free(&tracer);
	return NULL;
}

struct hp_census hp_census_take(struct child command)
{
	struct counting counting = { .command = command };
	struct hp_census *census = &counting.census;

	if (proc_has_our_pids())
		tracer_run_in_thread(follow, &counting);
	map_free(&counting.indexes);
	for (size_t i = 0; i < census->nr_files; i++) {
		census->code_bytes += census->files[i].code_bytes;
		census->huge_bytes += census->files[i].huge_bytes;
	}
	census->is_known = census->nr_files && !counting.command.status;
	if (!census->is_known)
		hp_census_free(census);
	return *census;
}

void hp_census_free(struct hp_census *census)
{
	for (size_t i = 0; i < census->nr_files; i++)
		free(census->files[i].path);
	free(census->files);
	*census = (struct hp_census){ 0 };
}
