/* hugepagectl compare: the settings in which the dumps of several hosts differ. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/check/compare/differences.h"
#include "hugepagectl/check/compare/gather.h"
#include "hugepagectl/check/input/inspect.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

#define MAX_NAMES_SHOWN 8

static const char help[] =
	"Usage:\n"
	" hugepagectl compare [options] [FILE...]\n\n"
	"Show the settings in which dumps differ, with the hosts grouped by value. A FILE\n"
	"may hold many dumps, as mpirun, srun or pdsh print them. With no FILE, or with -,\n"
	"read standard input:\n\n"
	" mpirun --pernode --tag-output hugepagectl dump | hugepagectl compare\n\n"
	"Options:\n"
	"     --json            print JSON\n"
	" -h, --help            show this help\n\n"
	"Exit status: 0 the hosts are equal, 1 they differ or one has failed, 2 an error.\n";

static const struct option options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

/* A stray line is often all that a failed host leaves, so it is shown. */
static void warn_of_strays(const char *name, const struct hp_strays *strays)
{
	for (size_t i = 0; i < strays->count && i < HP_GATHER_MAX_STRAYS; i++) {
		const struct hp_stray *stray = &strays->first[i];

		cli_warn("%s:%ld: not part of a dump: %s%s%.100s", name, stray->line, stray->label,
			 *stray->label ? ": " : "", stray->text);
	}
	if (strays->count > HP_GATHER_MAX_STRAYS)
		cli_warn("%s: and %zu more such lines", name, strays->count - HP_GATHER_MAX_STRAYS);
}

static int read_dumps(FILE *file, const char *name, struct hp_dumps *dumps)
{
	size_t nr_before = dumps->count;
	struct hp_input_error error;
	struct hp_strays strays;
	int err = hp_gather(file, name, dumps, &strays, &error);

	if (!err)
		warn_of_strays(name, &strays);
	hp_strays_free(&strays);
	if (err)
		return print_input_error(name, &error);
	if (dumps->count == nr_before)
		return cli_error("%s: holds no dump; make one with 'hugepagectl dump'", name);
	return 0;
}

static int read_input(const char *path, struct hp_dumps *dumps)
{
	FILE *file;
	int status;

	if (strcmp(path, "-") == 0)
		return read_dumps(stdin, "stdin", dumps);
	file = fopen(path, "re");
	if (!file)
		return cli_error("%s: %s", path, strerror(errno));
	status = read_dumps(file, path, dumps);
	fclose(file);
	return status;
}

static json_t *describe_hosts(const char *const *hosts, size_t nr_hosts)
{
	json_t *names = cli_must(json_array());

	for (size_t i = 0; i < nr_hosts; i++)
		json_array_append_new(names, cli_must(json_string(hosts[i])));
	return names;
}

static json_t *describe_difference(const struct hp_difference *difference)
{
	json_t *groups = cli_must(json_array());

	for (size_t i = 0; i < difference->nr_groups; i++) {
		const struct hp_host_group *group = &difference->groups[i];
		json_t *hosts = describe_hosts(group->hosts, group->nr_named);

		json_array_append_new(
			groups, cli_must(json_pack("{sO sI so}", "value", group->value, "count",
						   (json_int_t)group->nr_hosts, "hosts", hosts)));
	}
	return cli_must(json_pack("{ss so}", "key", difference->key, "groups", groups));
}

static void print_json(const struct hp_comparison *comparison, bool is_complete)
{
	json_t *hosts =
		describe_hosts((const char *const *)comparison->hosts, comparison->nr_hosts);
	json_t *differences = cli_must(json_array());
	json_t *root = cli_must(json_pack("{so sb so}", "hosts", hosts, "complete", is_complete,
					  "differences", differences));

	for (size_t i = 0; i < comparison->nr_differences; i++)
		json_array_append_new(differences,
				      describe_difference(&comparison->differences[i]));
	cli_print_json(stdout, root);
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

static void print_group(const struct hp_host_group *group)
{
	fputs("  ", stdout);
	print_value(group->value);
	printf(" on %zu: ", group->nr_hosts);
	for (size_t i = 0; i < group->nr_hosts && i < MAX_NAMES_SHOWN; i++) {
		fputs(i ? ", " : "", stdout);
		cli_print_name(stdout, group->hosts[i]);
	}
	if (group->nr_hosts > MAX_NAMES_SHOWN)
		printf(" and %zu more", group->nr_hosts - MAX_NAMES_SHOWN);
	putchar('\n');
}

static void print_text(const struct hp_comparison *comparison)
{
	size_t count = comparison->nr_differences;

	for (size_t i = 0; i < count; i++) {
		const struct hp_difference *difference = &comparison->differences[i];

		cli_print_name(stdout, difference->key);
		putchar('\n');
		for (size_t j = 0; j < difference->nr_groups; j++)
			print_group(&difference->groups[j]);
	}
	if (count)
		printf("\n%zu hosts differ in %zu setting%s.\n", comparison->nr_hosts, count,
		       count > 1 ? "s" : "");
	else
		printf("%zu hosts are equal.\n", comparison->nr_hosts);
}

static int compare(const struct hp_dumps *dumps, bool as_json)
{
	struct hp_comparison comparison;
	int status;

	hp_compare(dumps, &comparison);
	if (as_json)
		print_json(&comparison, !dumps->nr_failed);
	else
		print_text(&comparison);
	fflush(stdout);
	if (dumps->nr_failed)
		cli_warn("a host may be missing: some lines are from no host that gave a dump");
	status = comparison.nr_differences || dumps->nr_failed ? EXIT_FINDING : EXIT_FINE;
	hp_comparison_free(&comparison);
	return status;
}

static int compare_files(char *const *paths, bool as_json)
{
	struct hp_dumps dumps = { 0 };
	int status = *paths ? 0 : read_input("-", &dumps);

	for (; *paths && !status; paths++)
		status = read_input(*paths, &dumps);
	if (!status && dumps.count == 1)
		status = cli_error("there is one dump only, from %s; give two or more",
				   dumps.items[0].host);
	if (!status)
		status = compare(&dumps, as_json);
	hp_dumps_free(&dumps);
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
