/* hugepagectl perf-map: let perf name the functions in code that has left its file. */
#include <errno.h>
#include <getopt.h>
#include <string.h>

#include "hugepagectl/perf-map/perfmap.h"
#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "hugepagectl/util/options.h"

/*
 * perf reads the map only for what it takes for anonymous memory. In /proc/PID/maps, it knows
 * hugetlb pages only by their mount.
 */
static void warn_of_file(const struct hp_file_usage *file)
{
	if (file->bytes_on[HP_SHM])
		cli_warn(
			"%s is on shm: perf names it only if it saw the process start; to attach later, run 'hugepagectl detach' first",
			file->path);
	else if (file->bytes_on[HP_POOL] && !file->shared)
		cli_warn(
			"%s is a private copy: perf names it only if it saw the process start; to attach later, share it (run --report tells how)",
			file->path);
}

static void map_process(struct perf_maps *maps, pid_t pid, bool may_have_ended)
{
	struct hp_usage usage;
	int err = hp_usage_read(pid, &usage);

	if (err == -ESRCH && may_have_ended)
		return;
	maps->has_failed |= err;
	if (err == -ESRCH)
		cli_warn("there is no process %d; for short ones, use run --perf-map", pid);
	else if (err)
		cli_warn("cannot read process %d: %s; run this as its user or as root", pid,
			 strerror(-err));
	for (size_t i = 0; i < usage.nr_files; i++)
		warn_of_file(&usage.files[i]);
	perf_maps_from_usage(maps, pid, &usage);
	hp_usage_free(&usage);
}

static int write_maps(pid_t pid, bool tree, bool json)
{
	struct perf_maps maps = { .written = cli_must(json_array()) };
	pid_t *pids;
	size_t count = hp_process_tree(pid, &pids), i;
	const json_t *map;
	int status;

	for (i = 0; i < (tree ? count : 1); i++)
		map_process(&maps, pids[i], i > 0);
	status = maps.has_failed	       ? EXIT_ERROR :
		 json_array_size(maps.written) ? EXIT_FINE :
						 EXIT_FINDING;
	if (status == EXIT_FINDING)
		cli_warn("process %d needs no map: all its code is mapped from its files%s", pid,
			 tree ? "" : " (for its children, add --tree)");
	if (json)
		cli_print_json(stdout, json_pack("{sO}", "maps", maps.written));
	for (i = 0; !json && (map = json_array_get(maps.written, i)); i++)
		printf("%s: %lld symbols\n", json_string_value(json_object_get(map, "path")),
		       json_integer_value(json_object_get(map, "symbols")));
	json_decref(maps.written);
	map_free(&maps.history);
	free(pids);
	return status;
}

int cmd_perf_map(int argc, char **argv)
{
	bool tree = false, json = false;
	const struct cli_option options[] = {
		{ "tree", NULL, "its descendants too", .flag = &tree }, OPTION_JSON(&json), { 0 }
	};
	const struct cli_command command = {
		"perf-map [options] PID",
		"Add the functions of a process's remapped code to /tmp/perf-PID.map, for perf.",
		options, .exit_status = "0 written, 1 no code needs a map, 2 an error."
	};
	pid_t pid;

	cli_parse(&command, argc, argv);
	if (optind != argc - 1)
		return cli_error("perf-map takes one PID; try 'hugepagectl perf-map --help'");
	return process_parse_pid(argv[optind], &pid) ? write_maps(pid, tree, json) : EXIT_ERROR;
}
