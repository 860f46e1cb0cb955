/* hugepagectl status: how much code is on huge pages, in a process or on the whole host. */
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/status/require.h"
#include "hugepagectl/status/status_show.h"
#include "hugepagectl/status/survey.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

static void usage(void)
{
	fputs("Usage:\n"
	      " hugepagectl status [options] PID\n"
	      " hugepagectl status --all [--json | --prometheus]\n\n"
	      "Show how much of a process's code is on huge pages, file by file, from smaps.\n\n"
	      "Options:\n"
	      "     --tree        its descendants too, as a summary\n"
	      "     --require PERCENT\n"
	      "                   exit 1, with the reasons, when less of the code that could\n"
	      "                   move is on huge pages\n"
	      "     --all         one line for each process of this host that has large code\n"
	      "     --json        print JSON; with --all, also the pool and the images\n"
	      "     --prometheus  with --all: print that as metrics, for node_exporter\n"
	      " -h, --help        show this help\n\n"
	      "Exit status: 0 fine, 1 less than required, 2 an error.\n",
	      stdout);
}

static void print_json(const struct status *status, const struct requirement *requirement)
{
	json_t *processes = cli_must(json_array());
	json_t *root = cli_must(json_pack("{so}", "processes", processes));

	for (size_t i = 0; i < status->nr_processes; i++)
		json_array_append_new(processes, status_describe(&status->processes[i], true));
	if (requirement)
		json_object_set_new(root, "require", requirement_describe(requirement));
	cli_print_json(stdout, root);
}

/* @requirement may be NULL. */
static int show(pid_t pid, bool tree, bool json, struct requirement *requirement)
{
	struct status status;
	int err = status_read(pid, tree, &status);

	if (!err && requirement && process_has_ended(pid))
		err = -ESRCH;
	if (err) {
		status_free(&status);
		return cli_error("cannot read process %d: %s%s", pid, strerror(-err),
				 err == -EACCES ? "; run this as its user, or as root" : "");
	}
	if (requirement)
		requirement_measure(requirement, &status);
	if (json)
		print_json(&status, requirement);
	else
		status_show(&status);
	status_free(&status);
	if (!requirement)
		return EXIT_FINE;
	if (!json)
		requirement_print(requirement);
	requirement_free(requirement);
	return requirement_is_met(requirement) ? EXIT_FINE : EXIT_FINDING;
}

static int show_all(bool json, bool prometheus)
{
	struct survey survey;

	survey_take(&survey);
	(prometheus ? survey_print_prometheus :
	 json	    ? survey_print_json :
		      survey_print_text)(&survey);
	survey_free(&survey);
	return EXIT_FINE;
}

int cmd_status(int argc, char **argv)
{
	static const struct option options[] = { { "tree", no_argument, NULL, 't' },
						 { "all", no_argument, NULL, 'a' },
						 { "prometheus", no_argument, NULL, 'p' },
						 { "json", no_argument, NULL, 'j' },
						 { "require", required_argument, NULL, 'r' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	bool tree = false, all = false, json = false, prometheus = false, has_requirement = false;
	struct requirement requirement = { 0 };
	int option;
	pid_t pid;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (option == 'h') {
			usage();
			return EXIT_FINE;
		}
		if (option == '?' || (option == 'r' && !requirement_parse(&requirement, optarg)))
			return cli_try_help("status");
		has_requirement |= option == 'r';
		tree |= option == 't';
		all |= option == 'a';
		json |= option == 'j';
		prometheus |= option == 'p';
	}
	if (prometheus && (!all || json))
		return cli_error("--prometheus needs --all, and cannot go with --json");
	if (all)
		return tree || has_requirement || argc > optind ?
			       cli_error("--all takes no PID, no --tree and no --require") :
			       show_all(json, prometheus);
	if (argc - optind != 1)
		return cli_error("status needs one PID, or --all; try 'hugepagectl status --help'");
	if (!process_parse_pid(argv[optind], &pid))
		return EXIT_ERROR;
	return show(pid, tree, json, has_requirement ? &requirement : NULL);
}
