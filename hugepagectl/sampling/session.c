#include "hugepagectl/sampling/session.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/measure/sample.h"
#include "hugepagectl/process/process_state.h"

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

static void sleep_for(struct session *session, double seconds)
{
	long ns = seconds > 0 ? (long)(seconds * 1e9) : 0;
	struct timespec pause = { ns / 1000000000, ns % 1000000000 };
	sigset_t signals = awaited_signals();
	int number = sigtimedwait(&signals, NULL, &pause);

	session->is_interrupted |= number == SIGINT || number == SIGTERM;
}

/* The cursor goes back to the start, so that whatever the command prints overwrites the line. */
static void show_progress(const struct session *session, double elapsed, double total)
{
	fprintf(stderr, "\033[K%s: %.0f", session->sampler->is_counting ? "Sampling" : "Waiting",
		elapsed);
	if (total > 0)
		fprintf(stderr, " of %g", total);
	fprintf(stderr, " s, %llu samples\r",
		(unsigned long long)session->recording.spaces.nr_samples);
}

/* Keeps the sampler at work for @seconds, or with 0 until the target ends. */
static void run_for(struct session *session, double seconds, bool shows_progress)
{
	double start = hp_now_seconds(), elapsed = 0, next_progress = 0;

	while (!session->is_interrupted && (seconds <= 0 || elapsed < seconds)) {
		double pause = session->sampler->work(session->sampler);

		if (target_has_ended(&session->target))
			break;
		if (shows_progress && elapsed >= next_progress) {
			show_progress(session, elapsed, seconds);
			next_progress = elapsed + PROGRESS_SECONDS;
		}
		sleep_for(session,
			  seconds > 0 && seconds - elapsed < pause ? seconds - elapsed : pause);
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

static int open_sampler(struct session *session)
{
	struct recording *recording = &session->recording;
	int err = 0;

	if (session->method != METHOD_PTRACE)
		err = perf_sampler_open(&session->target, recording, &session->sampler);
	if (session->sampler)
		return 0;
	if (err == -ESRCH)
		return cli_error("there is no process %d", session->target.pid);
	if (session->method == METHOD_PERF)
		return cli_error("cannot use perf events: %s; %s", strerror(-err),
				 remedy_for_perf(err));
	if (err)
		cli_warn(
			"cannot use perf events (%s), so each sample stops a thread for a moment, with ptrace; to avoid that, %s",
			strerror(-err), remedy_for_perf(err));
	recording->nr_threads_denied = 0;
	err = ptrace_sampler_open(&session->target, recording, &session->sampler);
	if (err)
		return cli_error(
			"cannot use ptrace: %s; allow it or perf_event_open in the container",
			strerror(-err));
	return 0;
}

static void announce(const struct session *session)
{
	char delay[48] = "", bound[48] = "until it ends";

	if (session->delay > 0)
		snprintf(delay, sizeof(delay), ", after a delay of %g s", session->delay);
	if (session->seconds > 0)
		snprintf(bound, sizeof(bound), "for %g s", session->seconds);
	cli_warn("sampling process %d and its children %s%s", session->target.pid, bound, delay);
}

static int set_up(struct session *session)
{
	sigset_t signals = awaited_signals();

	session->target = (struct target){ .channel = -1, .state = -1 };
	if (!proc_has_our_pids())
		return cli_error("/proc is missing, or is of another PID namespace; mount it");
	if (session->argv ? target_fork(&session->target, session->argv) :
			    target_find(&session->target, session->pid))
		return EXIT_ERROR;
	/* After the fork, so that the command has the signals as we got them. */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	session->recording.spaces.files.top = session->target.pid;
	return open_sampler(session);
}

static double begin(struct sampler *sampler)
{
	sampler->begin(sampler);
	sampler->is_counting = true;
	return hp_now_seconds();
}

int session_record(struct session *session)
{
	bool is_terminal = isatty(STDERR_FILENO);
	double start = 0;

	if (set_up(session))
		return EXIT_ERROR;
	announce(session);
	if (session->delay <= 0)
		start = begin(session->sampler);
	if (target_start(&session->target))
		return EXIT_ERROR;
	if (session->delay > 0) {
		run_for(session, session->delay, is_terminal);
		start = begin(session->sampler);
	}
	run_for(session, session->seconds, is_terminal);
	session->recording.seconds = hp_now_seconds() - start;
	session->sampler->end(session->sampler);
	session->sampler->is_counting = false;
	return 0;
}

void session_await_command(struct session *session)
{
	if (!session->argv || session->is_interrupted || target_has_ended(&session->target))
		return;
	cli_warn("sampling is done; waiting for %s, which still runs as process %d",
		 session->argv[0], session->target.pid);
	run_for(session, 0, false);
}

void session_free(struct session *session)
{
	if (session->sampler)
		session->sampler->free(session->sampler);
	spaces_free(&session->recording.spaces);
	target_close(&session->target);
}
