/* hugepagectl perf-map: let perf name the functions in code that has left its file. */
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/process/perfmap.h"
#include "hugepagectl/process/process_tree.h"

static const char help[] =
	"Usage:\n"
	" hugepagectl perf-map [options] PID\n\n"
	"Add the functions of a process's remapped code to /tmp/perf-PID.map, for perf.\n\n"
	"Options:\n"
	"     --tree   its descendants too\n"
	"     --json   print JSON\n"
	" -h, --help   show this help\n\n"
	"Exit status: 0 written, 1 no code needs a map, 2 an error.\n";

static bool add_files(struct hp_perfmap *map, const struct hp_usage *usage)
{
	bool complete = true;

	for (size_t i = 0; i < usage->nr_files; i++) {
		const struct hp_file_usage *file = &usage->files[i];
		int err = hp_span_len(file->moved) ? hp_perfmap_add_moved(map, file) : 0;

		if (err) {
			cli_warn("cannot read the symbols of %s: %s; if the file was replaced, "
				 "restart the process",
				 file->path, strerror(-err));
			complete = false;
		} else if (file->bytes_on[HP_POOL] && !file->shared) {
			/* In /proc/PID/maps, perf knows hugetlb pages only by their mount. */
			cli_warn("%s is a private copy: perf names it only if it saw the process "
				 "start; to attach later, share it (run --report tells how)",
				 file->path);
		}
	}
	return complete;
}

/* Adds an entry to @written for each file. */
static bool save(const struct hp_perfmap *map, pid_t pid, json_t *written)
{
	json_int_t nr_symbols = json_object_size(map->lines);
	bool complete = true;

	for (size_t i = 0; nr_symbols && i < map->nr_paths; i++) {
		int err = hp_perfmap_save(map, i);

		if (!err)
			json_array_append_new(written,
					      json_pack("{si ss sI}", "pid", pid, "path",
							map->paths[i], "symbols", nr_symbols));
		else if (err == -EPERM)
			cli_warn("%s is not a plain file of the process's user; remove it",
				 map->paths[i]);
		else if (err < 0)
			cli_warn("cannot write %s: %s", map->paths[i], strerror(-err));
		complete &= err >= 0;
	}
	return complete;
}

static bool map_process(pid_t pid, bool may_have_ended, json_t *written)
{
	struct hp_perfmap map;
	struct hp_usage usage;
	int err = hp_usage_read(pid, &usage);
	bool complete;

	if (err == -ESRCH) {
		if (!may_have_ended)
			cli_warn("there is no process %d; for short ones, use run --perf-map", pid);
		return may_have_ended;
	}
	if (err) {
		cli_warn("cannot read process %d: %s; run this as its user or as root", pid,
			 strerror(-err));
		return false;
	}
	hp_perfmap_init(&map, pid, hp_process_owner(pid, geteuid()));
	complete = add_files(&map, &usage);
	complete &= save(&map, pid, written);
	hp_perfmap_free(&map);
	hp_usage_free(&usage);
	return complete;
}

static bool map_processes(pid_t pid, bool tree, json_t *written)
{
	bool complete = map_process(pid, false, written);
	pid_t *pids = NULL;
	ssize_t nr_pids = tree ? hp_process_tree(pid, &pids) : 0;

	for (ssize_t i = 1; i < nr_pids; i++)
		complete &= map_process(pids[i], true, written);
	free(pids);
	return complete;
}

static void print_text(const json_t *written)
{
	const json_t *map;
	size_t i;

	json_array_foreach(written, i, map)
		printf("%s: %lld symbols\n", cli_string(map, "path"), cli_int(map, "symbols"));
}

static int write_maps(pid_t pid, bool tree, bool json)
{
	json_t *result = cli_must(json_pack("{s[]}", "maps"));
	json_t *written = json_object_get(result, "maps");
	int status = map_processes(pid, tree, written) ? EXIT_FINE : EXIT_ERROR;

	if (!status && !json_array_size(written)) {
		cli_warn("process %d needs no map: all its code is mapped from its files%s", pid,
			 tree ? "" : " (for its children, add --tree)");
		status = EXIT_FINDING;
	}
	if (json)
		cli_print_json(stdout, result);
	else
		print_text(written);
	json_decref(result);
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
	long pid;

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
	if (!cli_parse_number("PID", argv[optind], 1, INT_MAX, &pid))
		return EXIT_ERROR;
	return write_maps(pid, tree, json);
}
