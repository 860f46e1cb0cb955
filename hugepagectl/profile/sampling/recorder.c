#include "hugepagectl/profile/sampling/recorder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

#define PROGRESS_SECONDS 0.25

static sigset_t awaited_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGCHLD);
	return signals;
}

static void sleep_for(struct recorder *recorder, double seconds)
{
	long ns = seconds > 0 ? (long)(seconds * 1e9) : 0;
	struct timespec timeout = { ns / 1000000000, ns % 1000000000 };
	sigset_t signals = awaited_signals();
	int number = sigtimedwait(&signals, NULL, &timeout);

	recorder->is_interrupted |= number == SIGINT || number == SIGTERM;
}

/* The cursor goes back to the start, so that whatever the command prints overwrites the line. */
static void show_progress(const struct recorder *recorder, double elapsed, double total)
{
	fprintf(stderr, "\033[K%s: %.0f", recorder->sampler->is_counting ? "Sampling" : "Waiting",
		elapsed);
	if (total > 0)
		fprintf(stderr, " of %g", total);
	fprintf(stderr, " s, %llu samples\r",
		(unsigned long long)recorder->recording.spaces.nr_samples);
}

/* Runs the sampler for @seconds, or with 0 until the target ends. */
static void run_for(struct recorder *recorder, double seconds, bool shows_progress)
{
	double start = hp_now_seconds(), elapsed = 0, next_progress = 0;

	while (!recorder->is_interrupted && (seconds <= 0 || elapsed < seconds)) {
		double due_in = recorder->sampler->work(recorder->sampler);

		if (target_has_ended(&recorder->target))
			break;
		if (recorder->sampler->is_counting)
			activity_look(&recorder->recording.activity, recorder->target.pid);
		if (shows_progress && elapsed >= next_progress) {
			show_progress(recorder, elapsed, seconds);
			next_progress = elapsed + PROGRESS_SECONDS;
		}
		sleep_for(recorder,
			  seconds > 0 && seconds - elapsed < due_in ? seconds - elapsed : due_in);
		elapsed = hp_now_seconds() - start;
	}
	if (shows_progress)
		fputs("\033[K", stderr);
}

static const char *remedy_for_perf(int err)
{
	if (err == -EMFILE || err == -ENFILE)
		return "it needs a descriptor for each thread and CPU, so raise ulimit -Hn";
	return "allow perf_event_open in the container, or set kernel.perf_event_paranoid to 2";
}

static int open_sampler(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	int err = 0;

	if (recorder->method != METHOD_PTRACE)
		err = perf_sampler_open(&recorder->target, recording, recorder->frequency,
					&recorder->sampler);
	if (recorder->sampler)
		return 0;
	if (err == -ESRCH)
		return cli_error("there is no process %d", recorder->target.pid);
	if (recorder->method == METHOD_PERF)
		return cli_error("cannot use perf events: %s; %s", strerror(-err),
				 remedy_for_perf(err));
	if (err)
		cli_warn(
			"cannot use perf events (%s), so each sample stops a thread for a moment, with ptrace; to avoid that, %s",
			strerror(-err), remedy_for_perf(err));
	recording->nr_threads_denied = 0;
	err = ptrace_sampler_open(&recorder->target, recording, &recorder->sampler);
	if (err)
		return cli_error(
			"cannot use ptrace: %s; allow it or perf_event_open in the container",
			strerror(-err));
	return 0;
}

static void announce(const struct recorder *recorder)
{
	char delay[48] = "", bound[48] = "until it ends";

	if (recorder->delay > 0)
		snprintf(delay, sizeof(delay), ", after a delay of %g s", recorder->delay);
	if (recorder->seconds > 0)
		snprintf(bound, sizeof(bound), "for %g s", recorder->seconds);
	cli_warn("sampling process %d and its children %s%s", recorder->target.pid, bound, delay);
}

static int set_up(struct recorder *recorder)
{
	sigset_t signals = awaited_signals();

	recorder->target = (struct target){ .channel = -1, .state = -1 };
	if (!proc_has_our_pids())
		return cli_error("/proc is missing, or is of another PID namespace; mount it");
	if (recorder->argv ? target_fork(&recorder->target, recorder->argv) :
			     target_find(&recorder->target, recorder->pid))
		return EXIT_ERROR;
	/* After the fork, so that the command has the signals as we got them. */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	recorder->recording.spaces.files.top = recorder->target.pid;
	return open_sampler(recorder);
}

static double begin(struct sampler *sampler)
{
	sampler->begin(sampler);
	sampler->is_counting = true;
	return hp_now_seconds();
}

int recorder_run(struct recorder *recorder)
{
	bool is_terminal = isatty(STDERR_FILENO);
	double start = 0;

	if (set_up(recorder))
		return EXIT_ERROR;
	announce(recorder);
	if (recorder->delay <= 0)
		start = begin(recorder->sampler);
	if (target_start(&recorder->target))
		return EXIT_ERROR;
	if (recorder->delay > 0) {
		run_for(recorder, recorder->delay, is_terminal);
		start = begin(recorder->sampler);
	}
	run_for(recorder, recorder->seconds, is_terminal);
	recorder->recording.seconds = hp_now_seconds() - start;
	recorder->sampler->end(recorder->sampler);
	recorder->sampler->is_counting = false;
	return 0;
}

void recorder_await_command(struct recorder *recorder)
{
	if (!recorder->argv || recorder->is_interrupted || target_has_ended(&recorder->target))
		return;
	cli_warn("sampling is done; waiting for %s, which still runs as process %d",
		 recorder->argv[0], recorder->target.pid);
	run_for(recorder, 0, false);
}

void recorder_free(struct recorder *recorder)
{
	if (recorder->sampler)
		recorder->sampler->free(recorder->sampler);
	free(recorder->recording.activity.threads);
	spaces_free(&recorder->recording.spaces);
	target_close(&recorder->target);
}
