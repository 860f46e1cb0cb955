/* hugepagectl run: a command, with its code on huge pages. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "hugepagectl/host/tlb_reach.h"
#include "hugepagectl/perf-map/perfmap.h"
#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/run/obstacles.h"
#include "hugepagectl/run/report.h"
#include "hugepagectl/spawn/child.h"
#include "hugepagectl/spawn/supervise.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

struct run {
	struct launch launch;
	bool report, perf_map, if_reach;
};

/* The log has the processes that have ended; forked children are only in the process tree. */
static void write_perf_maps(const struct supervision *supervision)
{
	pid_t *pids = NULL;
	size_t count = proc_has_our_pids() ? hp_process_tree(supervision->pid, &pids) : 0;
	struct hp_usage usage;

	perf_maps_from_log(supervision->context, supervision->log);
	for (size_t i = 0; i < count; i++) {
		hp_usage_read(pids[i], &usage);
		perf_maps_from_usage(supervision->context, pids[i], &usage);
		hp_usage_free(&usage);
	}
	free(pids);
}

static int run_as_parent(const struct run *run, char **argv)
{
	struct perf_maps maps = { 0 };
	struct supervision supervision = { .tick = run->perf_map ? write_perf_maps : NULL,
					   .context = &maps };
	int status = supervise(&supervision, &run->launch, argv);

	if (!status && run->perf_map)
		perf_maps_from_log(&maps, supervision.log);
	map_free(&maps.history);
	if (status)
		return EXIT_ERROR;
	if (run->report && supervision.has_run && supervision.has_whole_log)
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
	if (run->if_reach && tlb_reach_probe().kind == TLB_REACH_NONE) {
		if (run->report)
			cli_warn("--if-reach: this machine has no tlb-reach, so nothing is moved");
		execvp(argv[0], argv);
		return child_complain(argv[0], -errno);
	}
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
		{ "if-reach", NULL, "do nothing on a machine whose tlb-reach is none (see check)",
		  .flag = &run.if_reach },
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

	cli_parse(&command, argc, argv);
	if (optind == argc)
		return cli_error("run needs a command; try 'hugepagectl run --help'");
	return launch_load_profile(&run.launch) ? EXIT_ERROR : run_command(&run, argv + optind);
}
