#include "hugepagectl/profile/sampling/recorder.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define AWAITED_SIGNALS SIGNALS(SIGINT, SIGTERM, SIGCHLD)
#define PROGRESS_SECONDS 0.25
#define LOOK_SECONDS 0.04
/* The search for new threads reads all of /proc. The next one waits so many times as long. */
#define LIST_DELAY_FACTOR 20

static bool has_runnable(const struct recorder *recorder)
{
	for (size_t i = 0; i < recorder->nr_threads; i++)
		if (thread_state(recorder->threads[i].pid, recorder->threads[i].tid) == 'R')
			return true;
	return false;
}

/*
 * CPU time cannot tell whether a job waits: on a busy host, or under a CPU quota, a job that wants
 * to run all the time gets only a part of it. So we look at its threads.
 */
static void look_at_threads(struct recorder *recorder)
{
	double start = hp_now_seconds();
	bool is_active = has_runnable(recorder);

	if (!is_active && start >= recorder->next_list) {
		free(recorder->threads);
		recorder->nr_threads =
			process_tree_threads(recorder->recording.pid, &recorder->threads);
		recorder->next_list = start + LIST_DELAY_FACTOR * (hp_now_seconds() - start);
		is_active = has_runnable(recorder);
	}
	recorder->recording.nr_looks++;
	recorder->recording.nr_idle_looks += !is_active;
	recorder->next_look = start + LOOK_SECONDS;
}

/* The cursor goes back to the start, so that whatever the command prints overwrites the line. */
static void show_progress(const struct recorder *recorder, double elapsed, double total)
{
	fprintf(stderr, "\033[K%s: %.0f", recorder->recording.is_counting ? "Sampling" : "Waiting",
		elapsed);
	if (total > 0)
		fprintf(stderr, " of %g", total);
	fprintf(stderr, " s, %llu samples\r",
		(unsigned long long)recorder->recording.spaces.nr_samples);
}

bool recorder_job_has_ended(const struct recorder *recorder)
{
	const struct child *command = &recorder->recording.command;

	return command->argv ? command->has_ended : process_has_ended(recorder->recording.pid);
}

/* Runs the sampler for @seconds, or with 0 until the job ends. */
static void run_for(struct recorder *recorder, double seconds, bool shows_progress)
{
	double start = hp_now_seconds(), elapsed = 0, next_progress = 0;
	sigset_t signals = AWAITED_SIGNALS;

	while (!recorder->is_interrupted && (seconds <= 0 || elapsed < seconds)) {
		double due_in = recorder->recording.sampler->work();
		int number;

		if (recorder_job_has_ended(recorder))
			break;
		if (recorder->recording.is_counting && hp_now_seconds() >= recorder->next_look)
			look_at_threads(recorder);
		if (shows_progress && elapsed >= next_progress) {
			show_progress(recorder, elapsed, seconds);
			next_progress = elapsed + PROGRESS_SECONDS;
		}
		number = signals_wait(&signals,
				      seconds > 0 ? MIN(seconds - elapsed, due_in) : due_in, NULL);
		recorder->is_interrupted = number && number != SIGCHLD;
		elapsed = hp_now_seconds() - start;
	}
	if (shows_progress)
		fputs("\033[K", stderr);
}

static int open_sampler(struct recording *recording, const struct sampler *method)
{
	const struct sampler *first = method ? method : &perf_sampler;
	int err = (recording->sampler = first)->open(recording);
	const char *remedy =
		err == -EMFILE || err == -ENFILE ?
			"it needs a descriptor for each thread and CPU, so raise ulimit -Hn" :
			"allow perf_event_open in the container, or set kernel.perf_event_paranoid to 2";

	if (err == -ESRCH)
		return cli_error("there is no process %d", recording->pid);
	if (err && method == &perf_sampler)
		return cli_error("cannot use perf events: %s; %s", strerror(-err), remedy);
	if (err && !method) {
		cli_warn(
			"cannot use perf events (%s), so each sample stops a thread for a moment, with ptrace; to avoid that, %s",
			strerror(-err), remedy);
		recording->nr_threads_denied = 0;
		err = (recording->sampler = &ptrace_sampler)->open(recording);
	}
	return err ? cli_error(
			     "cannot use ptrace: %s; allow it or perf_event_open in the container",
			     strerror(-err)) :
		     0;
}

static void announce(const struct recorder *recorder)
{
	char delay[48] = "", bound[48] = "until it ends";

	if (recorder->delay > 0)
		snprintf(delay, sizeof(delay), ", after a delay of %g s", recorder->delay);
	if (recorder->seconds > 0)
		snprintf(bound, sizeof(bound), "for %g s", recorder->seconds);
	cli_warn("sampling process %d and its children %s%s", recorder->recording.pid, bound,
		 delay);
}

static int check_process(pid_t pid)
{
	struct mappings mappings;
	int err = mappings_read(pid, &mappings);

	mappings_free(&mappings);
	if (err == -ESRCH || process_has_ended(pid))
		return cli_error("there is no process %d", pid);
	return err ? cli_error("cannot read process %d: %s; run this as its user, or as root", pid,
			       strerror(-err)) :
		     0;
}

/* The command waits before its exec, so that sampling can be set up. Its stdout is our stderr. */
static int fork_command(struct recording *recording)
{
	int err;

	if (!proc_has_our_pids())
		return cli_error("/proc is missing, or is of another PID namespace; mount it");
	recording->command.stdio[STDOUT_FILENO] = STDERR_FILENO;
	err = child_fork(&recording->command);
	recording->pid = recording->command.pid;
	return err ? child_complain(recording->command.argv[0], err) : 0;
}

static void begin(struct recording *recording)
{
	recording->sampler->begin();
	recording->is_counting = true;
	recording->seconds = -hp_now_seconds();
}

int recorder_run(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	struct child *command = &recording->command;
	bool is_terminal = isatty(STDERR_FILENO);
	sigset_t signals = AWAITED_SIGNALS;
	int err;

	signals_block(&signals);
	if (command->argv ? fork_command(recording) : check_process(recording->pid))
		return EXIT_ERROR;
	recording->spaces.files.top = recording->pid;
	if (open_sampler(recording, recorder->method))
		return EXIT_ERROR;
	announce(recorder);
	if (recorder->delay <= 0)
		begin(recording);
	if (command->argv && (err = child_start(command))) {
		child_complain(command->argv[0], err);
		return EXIT_ERROR;
	}
	if (recorder->delay > 0) {
		run_for(recorder, recorder->delay, is_terminal);
		begin(recording);
	}
	run_for(recorder, recorder->seconds, is_terminal);
	recording->seconds += hp_now_seconds();
	recording->sampler->end();
	recording->nr_lost += recording->spaces.nr_unknown;
	recording->is_counting = false;
	return 0;
}

void recorder_await_command(struct recorder *recorder)
{
	const struct child *command = &recorder->recording.command;

	if (!command->argv || recorder->is_interrupted || command->has_ended)
		return;
	cli_warn("sampling is done; waiting for %s, which still runs as process %d",
		 command->argv[0], command->pid);
	run_for(recorder, 0, false);
}
