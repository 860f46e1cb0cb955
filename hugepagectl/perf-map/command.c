/* hugepagectl perf-map: let perf name the functions in code that has left its file. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/perf-map/perf_map_update.h"
#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

static const char help[] =
	"Usage:\n"
	" hugepagectl perf-map [options] PID\n\n"
	"Add the functions of a process's remapped code to /tmp/perf-PID.map, for perf.\n\n"
	"Options:\n"
	"     --tree   its descendants too\n"
	"     --json   print JSON\n"
	" -h, --help   show this help\n\n"
	"Exit status: 0 written, 1 no code needs a map, 2 an error.\n";

static void warn_of_file(const struct hp_file_usage *file, int err)
{
	/*
	 * perf reads the map only for what it takes for anonymous memory. In /proc/PID/maps, it
	 * knows hugetlb pages only by their mount.
	 */
	if (err)
		cli_warn(
			"cannot read the symbols of %s: %s; if the file was replaced, restart the process",
			file->path, strerror(-err));
	else if (file->bytes_on[HP_SHM])
		cli_warn(
			"%s is on shm: perf names it only if it saw the process start; to attach later, run 'hugepagectl detach' first",
			file->path);
	else if (file->bytes_on[HP_POOL] && !file->shared)
		cli_warn(
			"%s is a private copy: perf names it only if it saw the process start; to attach later, share it (run --report tells how)",
			file->path);
}

/* @maps is a JSON array. */
static void add_map(void *maps, pid_t pid, const char *path, size_t nr_symbols, int err)
{
	if (err == -EPERM)
		cli_warn("%s is not a plain file of the process's user; remove it", path);
	else if (err)
		cli_warn("cannot write %s: %s", path, strerror(-err));
	else
		json_array_append_new(maps,
				      cli_must(json_pack("{si ss sI}", "pid", pid, "path", path,
							 "symbols", (json_int_t)nr_symbols)));
}

/* Returns whether nothing went wrong. */
static bool map_process(pid_t pid, bool may_have_ended, json_t *maps)
{
	struct perf_map_listener listener = { warn_of_file, add_map, maps };
	struct perf_map_history history = { 0 };
	struct hp_usage usage;
	int err = hp_usage_read(pid, &usage);

	if (err == -ESRCH && may_have_ended)
		return true;
	if (err == -ESRCH)
		cli_warn("there is no process %d; for short ones, use run --perf-map", pid);
	else if (err)
		cli_warn("cannot read process %d: %s; run this as its user or as root", pid,
			 strerror(-err));
	else
		err = perf_map_from_usage(&history, pid, &usage, &listener);
	perf_map_history_free(&history);
	hp_usage_free(&usage);
	return !err;
}

static bool map_processes(pid_t pid, bool with_descendants, json_t *maps)
{
	bool is_complete = map_process(pid, false, maps);
	pid_t *pids = NULL;
	size_t count = with_descendants ? hp_process_tree(pid, &pids) : 0;

	for (size_t i = 1; i < count; i++)
		is_complete &= map_process(pids[i], true, maps);
	free(pids);
	return is_complete;
}

static void print_text(const json_t *maps)
{
	for (size_t i = 0; i < json_array_size(maps); i++) {
		const json_t *map = json_array_get(maps, i);

		printf("%s: %lld symbols\n", json_string_value(json_object_get(map, "path")),
		       json_integer_value(json_object_get(map, "symbols")));
	}
}

static int write_maps(pid_t pid, bool tree, bool json)
{
	json_t *maps = cli_must(json_array());
	int status = map_processes(pid, tree, maps) ? EXIT_FINE : EXIT_ERROR;

	if (!status && !json_array_size(maps)) {
		cli_warn("process %d needs no map: all its code is mapped from its files%s", pid,
			 tree ? "" : " (for its children, add --tree)");
		status = EXIT_FINDING;
	}
	if (json)
		cli_print_json(stdout, json_pack("{sO}", "maps", maps));
	else
		print_text(maps);
	json_decref(maps);
	return status;
}

int cmd_perf_map(int argc, char **argv)
{
	static const struct option options[] = {
		{ "tree", no_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	bool tree = false, json = false;
	int option;
	pid_t pid;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (option == '?')
			return cli_try_help("perf-map");
		if (option == 'h') {
			fputs(help, stdout);
			return EXIT_FINE;
		}
		tree |= option == 't';
		json |= option == 'j';
	}
	if (optind != argc - 1)
		return cli_error("perf-map takes one PID; try 'hugepagectl perf-map --help'");
	if (!process_parse_pid(argv[optind], &pid))
		return EXIT_ERROR;
	return write_maps(pid, tree, json);
}
