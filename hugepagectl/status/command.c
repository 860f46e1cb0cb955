/* hugepagectl status: how much code is on huge pages, in a process or on the whole host. */
#include <errno.h>
#include <string.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/status/require.h"
#include "hugepagectl/status/survey.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

static void print_json(const struct status *status, const struct requirement *requirement)
{
	json_t *processes = cli_must(json_array());
	json_t *root = cli_must(json_pack("{so}", "processes", processes));

	for (size_t i = 0; i < status->nr_processes; i++)
		json_array_append_new(processes, status_describe(&status->processes[i], true));
	if (requirement->is_given)
		json_object_set_new(root, "require", requirement_describe(requirement));
	cli_print_json(stdout, root);
}

static int show(pid_t pid, bool tree, bool json, struct requirement *requirement)
{
	static struct status status;
	int err = status_read(pid, tree, &status);

	if (!err && requirement->is_given && process_has_ended(pid))
		err = -ESRCH;
	if (err)
		return cli_error("cannot read process %d: %s%s", pid, strerror(-err),
				 err == -EACCES ? "; run this as its user, or as root" : "");
	if (requirement->is_given)
		requirement_measure(requirement, &status);
	if (json)
		print_json(&status, requirement);
	else
		status_show(&status);
	if (requirement->is_given && !json)
		requirement_print(requirement);
	return requirement_is_met(requirement) ? EXIT_FINE : EXIT_FINDING;
}

static int show_all(bool json, bool prometheus)
{
	static struct survey survey;

	survey_take(&survey);
	(prometheus ? survey_print_prometheus :
	 json	    ? survey_print_json :
		      survey_print_text)(&survey);
	return EXIT_FINE;
}

int cmd_status(int argc, char **argv)
{
	static struct requirement requirement;
	bool tree = false, all = false, json = false, prometheus = false;
	const struct cli_option options[] = {
		{ "tree", NULL, "its descendants too, as a summary", .flag = &tree },
		{ "require", "PERCENT",
		  "exit 1, with the reasons, when less of the code that could\nmove is on huge pages",
		  .take = requirement_parse, .context = &requirement },
		{ "all", NULL, "one line for each process of this host that has large code",
		  .flag = &all },
		{ "json", NULL, "print JSON; with --all, also the pool and the images",
		  .flag = &json },
		{ "prometheus", NULL, "with --all: print that as metrics, for node_exporter",
		  .flag = &prometheus },
		{ 0 }
	};
	const struct cli_command command = {
		"status [options] PID\nstatus --all [--json | --prometheus]",
		"Show how much of a process's code is on huge pages, file by file, from smaps.",
		options, .exit_status = "0 fine, 1 less than required, 2 an error."
	};
	pid_t pid;

	cli_parse(&command, argc, argv);
	if (prometheus && (!all || json))
		return cli_error("--prometheus needs --all, and cannot go with --json");
	if (all && (tree || requirement.is_given || argc > optind))
		return cli_error("--all takes no PID, no --tree and no --require");
	if (all)
		return show_all(json, prometheus);
	if (argc - optind != 1)
		return cli_error("status needs one PID, or --all; try 'hugepagectl status --help'");
	return process_parse_pid(argv[optind], &pid) ? show(pid, tree, json, &requirement) :
						       EXIT_ERROR;
}
