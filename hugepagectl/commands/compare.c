/* hugepagectl compare: the settings in which the dumps of several hosts differ. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/check/inspect.h"
#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/dump/differences.h"
#include "hugepagectl/dump/gather.h"
#include "libhp/format/format.h"

#define MAX_NAMES_SHOWN 8
#define MAX_STRAY_LINES_SHOWN 10

static const char help[] =
	"Usage:\n"
	" hugepagectl compare [options] [FILE...]\n\n"
	"Show the settings in which dumps differ, with the hosts grouped by value. A FILE\n"
	"may hold many dumps, as mpirun, srun or pdsh print them. With no FILE, or with -,\n"
	"read standard input:\n\n"
	" mpirun --pernode --tag-output hugepagectl dump | hugepagectl compare\n\n"
	"Options:\n"
	"     --json            print JSON, with every host's name\n"
	" -h, --help            show this help\n\n"
	"Exit status: 0 the hosts are equal, 1 they differ, 2 an error.\n";

static const struct option options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

/* Appends the dumps to @entries. A stray line is often all that a failed host leaves, so it is
 * shown. */
static int keep_dumps(const char *path, const json_t *found, json_t *entries)
{
	size_t index, nr_stray = 0;
	json_t *entry;

	json_array_foreach(found, index, entry) {
		const char *label = cli_string(entry, "label");

		if (json_object_get(entry, "dump")) {
			json_object_set_new(entry, "file", cli_must(hp_json_name(path)));
			json_array_append(entries, entry);
		} else if (nr_stray++ < MAX_STRAY_LINES_SHOWN) {
			cli_warn("%s:%lld: not part of a dump: %s%s%.100s", path,
				 cli_int(entry, "line"), label, *label ? ": " : "",
				 cli_string(entry, "text"));
		}
	}
	if (nr_stray > MAX_STRAY_LINES_SHOWN)
		cli_warn("%s: and %zu more such lines", path, nr_stray - MAX_STRAY_LINES_SHOWN);
	if (nr_stray == json_array_size(found))
		return cli_error("%s: holds no dump; make one with 'hugepagectl dump'", path);
	return 0;
}

static int read_input(const char *path, json_t *entries)
{
	bool is_stdin = strcmp(path, "-") == 0;
	FILE *file = is_stdin ? stdin : fopen(path, "re");
	const char *name = is_stdin ? "stdin" : path;
	struct hp_input_error error;
	json_t *found;
	int status;

	if (!file)
		return cli_error("%s: %s", path, strerror(errno));
	found = cli_must(json_array());
	if (hp_gather(file, found, &error))
		status = report_input_error(name, &error);
	else
		status = keep_dumps(name, found, entries);
	json_decref(found);
	if (!is_stdin)
		fclose(file);
	return status;
}

static const char *host_of(const json_t *entry)
{
	return cli_string(json_object_get(entry, "dump"), "host");
}

/* For a host name that several dumps have: adds the label or the file, and a number if need be. */
static json_t *distinct_name(const json_t *entry, const json_t *taken, size_t index)
{
	const char *label = cli_string(entry, "label");
	const char *source = *label ? label : cli_string(entry, "file");
	json_t *name = cli_must(json_sprintf("%s (%s)", host_of(entry), source));

	while (json_object_get(taken, json_string_value(name))) {
		json_decref(name);
		name = cli_must(json_sprintf("%s (%s #%zu)", host_of(entry), source, ++index));
	}
	return name;
}

/* Maps a name for each dump, unlike any other's, to its settings. */
static json_t *name_hosts(const json_t *entries)
{
	json_t *hosts = cli_must(json_object()), *counts = cli_must(json_object()), *entry;
	size_t index;

	json_array_foreach(entries, index, entry)
		json_object_set_new(counts, host_of(entry),
				    json_integer(cli_int(counts, host_of(entry)) + 1));
	json_array_foreach(entries, index, entry) {
		const char *host = host_of(entry);
		bool is_unique = cli_int(counts, host) == 1 && !json_object_get(hosts, host);
		json_t *name = is_unique ? json_string(host) : distinct_name(entry, hosts, index);

		json_object_set(hosts, json_string_value(name),
				json_object_get(json_object_get(entry, "dump"), "settings"));
		json_decref(name);
	}
	json_decref(counts);
	return hosts;
}

static void print_value(const json_t *value)
{
	char *text;

	if (json_is_null(value)) {
		fputs("(none)", stdout);
	} else if (json_is_string(value)) {
		putchar('"');
		cli_print_name(stdout, json_string_value(value));
		putchar('"');
	} else {
		text = cli_must(json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));
		fputs(text, stdout);
		free(text);
	}
}

static void print_group(const json_t *group)
{
	const json_t *hosts = json_object_get(group, "hosts");
	size_t count = json_array_size(hosts);

	fputs("  ", stdout);
	print_value(json_object_get(group, "value"));
	printf(" on %zu: ", count);
	for (size_t i = 0; i < count && i < MAX_NAMES_SHOWN; i++) {
		fputs(i ? ", " : "", stdout);
		cli_print_name(stdout, json_string_value(json_array_get(hosts, i)));
	}
	if (count > MAX_NAMES_SHOWN)
		printf(" and %zu more", count - MAX_NAMES_SHOWN);
	putchar('\n');
}

static void print_report(const json_t *report)
{
	json_t *differences = json_object_get(report, "differences"), *difference, *group;
	size_t nr_hosts = json_array_size(json_object_get(report, "hosts"));
	size_t count = json_array_size(differences), i, j;

	json_array_foreach(differences, i, difference) {
		cli_print_name(stdout, cli_string(difference, "key"));
		putchar('\n');
		json_array_foreach(json_object_get(difference, "groups"), j, group)
			print_group(group);
	}
	if (count)
		printf("\n%zu hosts differ in %zu setting%s.\n", nr_hosts, count,
		       count > 1 ? "s" : "");
	else
		printf("%zu hosts are equal.\n", nr_hosts);
}

static int compare(const json_t *entries, bool as_json)
{
	json_t *hosts = name_hosts(entries), *names = cli_must(json_array()), *settings, *report;
	json_t *differences = cli_must(hp_differences(hosts));
	int status = json_array_size(differences) ? EXIT_FINDING : EXIT_FINE;
	const char *name;

	json_object_foreach(hosts, name, settings)
		json_array_append_new(names, cli_must(json_string(name)));
	report = cli_must(json_pack("{so so}", "hosts", names, "differences", differences));
	if (as_json)
		cli_print_json(stdout, report);
	else
		print_report(report);
	json_decref(report);
	json_decref(hosts);
	return status;
}

static int compare_files(char *const *paths, bool as_json)
{
	json_t *entries = cli_must(json_array());
	int status = *paths ? 0 : read_input("-", entries);

	for (; *paths && !status; paths++)
		status = read_input(*paths, entries);
	if (!status && json_array_size(entries) < 2)
		status = cli_error("there is one dump only, from %s; give two or more",
				   host_of(json_array_get(entries, 0)));
	if (!status)
		status = compare(entries, as_json);
	json_decref(entries);
	return status;
}

int cmd_compare(int argc, char **argv)
{
	bool as_json = false;
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (option == 'h') {
			fputs(help, stdout);
			return EXIT_FINE;
		}
		if (option != 'j')
			return cli_try_help("compare");
		as_json = true;
	}
	if (optind == argc && isatty(STDIN_FILENO))
		return cli_error(
			"name the dumps, or pipe them in; try 'hugepagectl compare --help'");
	return compare_files(argv + optind, as_json);
}
