#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/cli.h"
#include "hugepagectl/commands.h"
#include "hugepagectl/perf_map.h"
#include "hugepagectl/report.h"
#include "hugepagectl/supervise.h"
#include "libhp/core/hugetlb.h"
#include "libhp/host/images.h"
#include "libhp/measure/process_tree.h"
#include "libhp/predict/program.h"
#include "libhp/predict/trial.h"

struct run {
	struct launch launch;
	bool report, perf_map;
};

static void usage(void)
{
	fputs("Usage:\n"
	      " hugepagectl run [options] -- COMMAND [ARGUMENT...]\n\n"
	      "Run a command, and all that it starts, with its code on huge pages.\n\n"
	      "Options:\n" LAUNCH_HELP
	      "     --report          end with what went on huge pages, what did not, and why\n"
	      "     --perf-map        write the files that let perf name remapped functions\n"
	      " -h, --help            show this help\n\n"
	      "Exit status: the command's; 2 for an error, 126 if it cannot run, 127 if not found.\n",
	      stdout);
}

static bool has_pool(const struct hp_settings *settings)
{
	struct hp_images images;

	/* Where /sys is hidden, there may well be one. */
	if (hp_hugetlb_nr_free() > 0 || access("/sys/kernel/mm", F_OK))
		return true;
	hp_images_list(settings->cache, &images);
	free(images.items);
	return images.count > 0;
}

static bool has_fallback(const struct hp_settings *settings)
{
	bool works = false;

	for (unsigned int i = 0; i < settings->nr_backends && !works; i++)
		if (settings->backends[i] != HP_POOL)
			hp_trial(settings->backends[i], NULL, &works);
	return works;
}

/* Said beforehand, because the command takes this process's place. */
static void warn_of_obstacles(const struct hp_settings *settings, const char *command)
{
	struct hp_program program;

	if (hp_program_find(command, &program))
		return;
	if (program.obstacle)
		cli_warn("%s: %s; %s", program.path, hp_reason_text(program.obstacle),
			 hp_reason_remedy(program.obstacle));
	else if (hp_settings_use(settings, HP_POOL) && !has_pool(settings) &&
		 !has_fallback(settings))
		cli_warn("no free pool pages, so all code stays on small pages; %s",
			 hp_reason_remedy(HP_POOL_EMPTY));
	hp_program_free(&program);
}

static void warn_of_perf_map(int err)
{
	if (err)
		cli_warn(
			"a map for perf is missing or incomplete: %s; 'hugepagectl perf-map PID' tells more",
			strerror(-err));
}

/* The log has the processes that have ended; forked children are only in the tree. */
static void write_perf_maps(const struct supervision *supervision)
{
	pid_t *pids;
	ssize_t count = hp_process_tree(supervision->pid, &pids);

	warn_of_perf_map(perf_map_from_log(supervision->log));
	for (ssize_t i = 0; i < count; i++)
		warn_of_perf_map(perf_map_write(pids[i]));
	free(pids);
}

static int run_command(const struct run *run, char **argv)
{
	struct supervision supervision = { .tick = run->perf_map ? write_perf_maps : NULL };
	struct hp_settings settings;

	launch_settings(&run->launch, &settings);
	warn_of_obstacles(&settings, argv[0]);
	if (!run->report && !run->perf_map)
		return supervise_exec(&run->launch, argv);
	if (supervise(&supervision, &run->launch, argv))
		return EXIT_ERROR;
	if (run->perf_map)
		warn_of_perf_map(perf_map_from_log(supervision.log));
	if (run->report)
		report_print(supervision.log, &settings);
	supervise_finish(&supervision);
	return supervise_exit_like(supervision.wait_status);
}

int cmd_run(int argc, char **argv)
{
	static const struct option options[] = { LAUNCH_OPTIONS,
						 { "report", no_argument, NULL, 'r' },
						 { "perf-map", no_argument, NULL, 'p' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	struct run run = { 0 };
	int option;

	while ((option = getopt_long(argc, argv, "+h", options, NULL)) != -1) {
		if (option == 'h') {
			usage();
			return EXIT_FINE;
		}
		if (option == 'r')
			run.report = true;
		else if (option == 'p')
			run.perf_map = true;
		else if (!launch_option(&run.launch, option, optarg))
			return cli_try_help("run");
	}
	if (optind == argc)
		return cli_error("run needs a command; try 'hugepagectl run --help'");
	return run_command(&run, argv + optind);
}
