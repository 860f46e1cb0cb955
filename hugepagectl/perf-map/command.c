/* hugepagectl perf-map: let perf name the functions in code that has left its file. */
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>

#include "hugepagectl/perf-map/perf_map_once.h"
#include "hugepagectl/proc/process_state.h"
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

static void print_json(const struct written_maps *written)
{
	json_t *maps = cli_must(json_array());
	json_t *root = cli_must(json_pack("{so}", "maps", maps));

	for (size_t i = 0; i < written->count; i++) {
		const struct written_map *map = &written->items[i];

		json_array_append_new(maps,
				      json_pack("{si ss sI}", "pid", map->pid, "path", map->path,
						"symbols", (json_int_t)map->nr_symbols));
	}
	cli_print_json(stdout, root);
	json_decref(root);
}

static void print_text(const struct written_maps *written)
{
	for (size_t i = 0; i < written->count; i++)
		printf("%s: %zu symbols\n", written->items[i].path, written->items[i].nr_symbols);
}

static int write_maps(pid_t pid, bool tree, bool json)
{
	struct written_maps written;
	int status = perf_map_once(pid, tree, &written) ? EXIT_FINE : EXIT_ERROR;

	if (!status && !written.count) {
		cli_warn("process %d needs no map: all its code is mapped from its files%s", pid,
			 tree ? "" : " (for its children, add --tree)");
		status = EXIT_FINDING;
	}
	if (json)
		print_json(&written);
	else
		print_text(&written);
	free(written.items);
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
