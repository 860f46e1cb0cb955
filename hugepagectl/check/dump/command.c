/* hugepagectl dump: a snapshot of this host, for `compare`. */
#include "hugepagectl/check/dump/dump.h"

#include <getopt.h>

#include "hugepagectl/check/input/inspect.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

static const char help[] =
	"Usage:\n"
	" hugepagectl dump [options] [FILE...]\n\n"
	"Write a snapshot of this host as JSON, with the build and marks of each FILE. Of\n"
	"the environment it holds only the variables that libhp or the rules know.\n\n"
	"Options:\n"
	" -o, --output FILE     write it indented to FILE, not as one line to stdout\n"
	"     --rules FILE      also record the variables that these rules name\n"
	"     --sysroot DIR     read a saved copy of /proc and /sys\n"
	"     --json            accepted; a dump is always JSON\n"
	" -h, --help            show this help\n\n"
	"Exit status: 0 fine, 1 a FILE could not be read (the dump says so), 2 an error.\n";

static const struct option options[] = {
	{ "output", required_argument, NULL, 'o' },  { "rules", required_argument, NULL, 'r' },
	{ "sysroot", required_argument, NULL, 's' }, { "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },	     { 0 },
};

static int write_dump(json_t *dump, const char *path)
{
	FILE *file;

	if (!path) {
		/*
		 * One line, because launchers mix the lines of their hosts. That goes for a
		 * terminal too, because mpirun gives each process one.
		 */
		json_dumpf(dump, stdout, JSON_COMPACT);
		putchar('\n');
		return EXIT_FINE;
	}
	file = output_open(path);
	if (!file)
		return EXIT_ERROR;
	cli_print_json(file, json_incref(dump));
	return output_close(file, path);
}

static int warn_of_unreadable(char *const *files, const char **errors)
{
	int status = EXIT_FINE;

	for (; *files; files++, errors++) {
		if (!*errors)
			continue;
		cli_warn("%s: %s", *files, *errors);
		status = EXIT_FINDING;
	}
	return status;
}

static int dump_host(const char *sysroot, const char *rules, char *const *files, size_t nr_files,
		     const char *output)
{
	struct inspection inspection;
	int status = inspection_open(&inspection, sysroot, rules);
	const char **errors;
	json_t *dump;

	if (status)
		return status;
	errors = cli_must(calloc(nr_files + 1, sizeof(*errors)));
	dump = cli_must(
		hp_dump_make(&inspection.host, inspection.envp, &inspection.rules, files, errors));
	status = write_dump(dump, output);
	if (!status)
		status = warn_of_unreadable(files, errors);
	free(errors);
	json_decref(dump);
	inspection_close(&inspection);
	return status;
}

int cmd_dump(int argc, char **argv)
{
	const char *output = NULL, *rules = NULL, *sysroot = HP_LIVE;
	int option;

	while ((option = getopt_long(argc, argv, "o:h", options, NULL)) != -1) {
		switch (option) {
		case 'o':
			output = optarg;
			break;
		case 'r':
			if (rules)
				return cli_error("--rules takes one file; put all the rules in it");
			rules = optarg;
			break;
		case 's':
			sysroot = optarg;
			break;
		case 'j':
			break;
		case 'h':
			fputs(help, stdout);
			return EXIT_FINE;
		default:
			return cli_try_help("dump");
		}
	}
	return dump_host(sysroot, rules, argv + optind, argc - optind, output);
}
