/* hugepagectl run: a command, with its code on huge pages. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/perf-map/perf_map_update.h"
#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/run/obstacles.h"
#include "hugepagectl/run/report.h"
#include "hugepagectl/spawn/supervise.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

struct run {
	struct launch launch;
	bool report, perf_map;
};

static void warn_of_perf_map(int err)
{
	if (err)
		cli_warn(
			"a map for perf is missing or incomplete: %s; 'hugepagectl perf-map PID' tells more",
			strerror(-err));
}

/* The log has the processes that have ended; forked children are only in the process tree. */
static void write_perf_maps(const struct supervision *supervision)
{
	struct perf_map_history *history = supervision->context;
	pid_t *pids = NULL;
	size_t count = proc_has_our_pids() ? hp_process_tree(supervision->pid, &pids) : 0;

	warn_of_perf_map(perf_map_from_log(history, supervision->log));
	for (size_t i = 0; i < count; i++)
		warn_of_perf_map(perf_map_write(history, pids[i]));
	free(pids);
}

static int run_as_parent(const struct run *run, char **argv)
{
	struct perf_map_history history = { 0 };
	struct supervision supervision = { .tick = run->perf_map ? write_perf_maps : NULL,
					   .context = &history };
	int status = supervise(&supervision, &run->launch, argv);

	if (!status && run->perf_map)
		warn_of_perf_map(perf_map_from_log(&history, supervision.log));
	perf_map_history_free(&history);
	if (status)
		return EXIT_ERROR;
	if (run->report && supervision.has_run)
		report_print(supervision.log, &run->launch);
	return supervise_exit(&supervision);
}

/* A warning that nobody reads must not keep the command from running. */
static void warn_of_obstacles(const struct run *run, char **argv)
{
	sighandler_t old_action = signal(SIGPIPE, SIG_IGN);

	obstacles_warn(&run->launch, argv[0], run->report);
	signal(SIGPIPE, old_action);
}

static int run_command(struct run *run, char **argv)
{
	launch_start_job(&run->launch, argv);
	warn_of_obstacles(run, argv);
	if (run->report || run->perf_map)
		return run_as_parent(run, argv);
	return supervise_exec(&run->launch, argv);
}

int cmd_run(int argc, char **argv)
{
	struct run run = { 0 };
	const struct cli_option options[] = {
		LAUNCH_ROWS(&run.launch),
		{ "report", NULL, "end with what went on huge pages, what did not, and why",
		  .flag = &run.report },
		{ "perf-map", NULL, "write the files that let perf name remapped functions",
		  .flag = &run.perf_map },
		{ 0 }
	};
	const struct cli_command command = {
		"run [options] -- COMMAND [ARGUMENT...]",
		"Run a command, and all that it starts, with its code on huge pages.", options,
		"the command's; 2 for an error, 126 if it cannot run, 127 if not found.",
		.has_command = true
	};
	int status = cli_parse(&command, argc, argv);

	if (status != CLI_GO_ON)
		return status;
	if (optind == argc)
		return cli_error("run needs a command; try 'hugepagectl run --help'");
	return launch_load_profile(&run.launch) ? EXIT_ERROR : run_command(&run, argv + optind);
}
