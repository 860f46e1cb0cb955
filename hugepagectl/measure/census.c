#include "hugepagectl/measure/census.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/process/usage.h"
#include "libhp/format/format.h"

/* Threads are followed too, because they may fork. */
#define TRACE_OPTIONS \
	(PTRACE_O_TRACEEXIT | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)

/* Objects from a file's path to a number of bytes. */
struct tally {
	json_t *code, *huge;
};

static void keep_largest(json_t *sizes, const char *path, json_int_t size)
{
	if (size > json_integer_value(json_object_get(sizes, path)))
		json_object_set_new_nocheck(sizes, path, json_integer(size));
}

static void count_process(struct tally *tally, pid_t pid)
{
	struct hp_usage usage;

	if (hp_usage_read(pid, &usage))
		return;
	for (size_t i = 0; i < usage.nr_files; i++) {
		keep_largest(tally->code, usage.files[i].path, usage.files[i].code_bytes);
		keep_largest(tally->huge, usage.files[i].path, usage.files[i].huge_bytes);
	}
	hp_usage_free(&usage);
}

static json_t *summarise(const struct tally *tally)
{
	json_int_t code_bytes = 0, huge_bytes = 0;
	json_t *huge_files = json_array(), *size;
	const char *path;

	json_object_foreach(tally->code, path, size)
		code_bytes += json_integer_value(size);
	json_object_foreach(tally->huge, path, size) {
		huge_bytes += json_integer_value(size);
		json_array_append_new(huge_files, hp_json_name(path));
	}
	return json_pack("{sI sI so}", "code_bytes", code_bytes, "huge_bytes", huge_bytes,
			 "huge_files", huge_files);
}

static bool is_main_thread(pid_t tid)
{
	return syscall(SYS_tgkill, tid, tid, 0) == 0;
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
static bool follow(pid_t starter, struct tally *tally)
{
	int status;
	pid_t tid;

	while ((tid = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) > 0) {
		if (!WIFSTOPPED(status)) {
			if (tid == starter)
				return status == 0;
			continue;
		}
		if (status >> 16 == PTRACE_EVENT_EXIT && tid != starter && is_main_thread(tid))
			count_process(tally, tid);
		resume(tid, status);
	}
	return false;
}

/* Waits to be traced, so that the command is traced from its first instruction. */
static _Noreturn void run_starter(const struct hp_command *command, const int gate[2])
{
	struct hp_sample sample;
	char go;

	close(gate[1]);
	if (read(gate[0], &go, 1) != 1 || hp_sample_take(command, NULL, &sample))
		_exit(EXIT_FAILURE);
	_exit(sample.status ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* A process of its own, because its exit releases whatever the command has left running. */
static _Noreturn void run_tracer(const struct hp_command *command, int out)
{
	struct tally tally = { json_object(), json_object() };
	pid_t starter;
	int gate[2];

	if (pipe2(gate, O_CLOEXEC))
		_exit(EXIT_FAILURE);
	starter = fork();
	if (starter == 0) {
		close(out);
		run_starter(command, gate);
	}
	if (starter < 0 || ptrace(PTRACE_SEIZE, starter, NULL, (long)TRACE_OPTIONS) ||
	    write(gate[1], "", 1) != 1 || !follow(starter, &tally))
		_exit(EXIT_FAILURE);
	_exit(json_dumpfd(summarise(&tally), out, 0) ? EXIT_FAILURE : EXIT_SUCCESS);
}

json_t *hp_census_take(const struct hp_command *command)
{
	json_t *census = NULL;
	int channel[2];
	pid_t tracer;

	if (pipe2(channel, O_CLOEXEC))
		return NULL;
	tracer = fork();
	if (tracer == 0)
		run_tracer(command, channel[1]);
	close(channel[1]);
	if (tracer > 0) {
		census = json_loadfd(channel[0], 0, NULL);
		TEMP_FAILURE_RETRY(waitpid(tracer, NULL, 0));
	}
	close(channel[0]);
	return census;
}
