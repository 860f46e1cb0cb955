/* hugepagectl compare: the settings in which the dumps of several hosts differ. */
#include <string.h>
#include <unistd.h>

#include "hugepagectl/check/compare/differences.h"
#include "hugepagectl/check/compare/gather.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "hugepagectl/util/options.h"

#define MAX_NAMES_SHOWN 8

static const char *text_of(const json_t *value)
{
	if (json_is_string(value))
		return cli_format("\"%s\"", cli_name(json_string_value(value)));
	return json_is_null(value) ?
		       "(none)" :
		       cli_keep(json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));
}

static void print_group(const json_t *group)
{
	const json_t *hosts = json_object_get(group, "hosts");
	size_t count = cli_json_number(group, "count");

	printf("  %s on %zu: ", text_of(json_object_get(group, "value")), count);
	for (size_t i = 0; i < count && i < MAX_NAMES_SHOWN; i++)
		printf("%s%s", i ? ", " : "",
		       cli_name(json_string_value(json_array_get(hosts, i))));
	if (count > MAX_NAMES_SHOWN)
		printf(" and %zu more", count - MAX_NAMES_SHOWN);
	putchar('\n');
}

static int compare(const json_t *dumps, bool is_complete, bool as_json)
{
	json_t *result = hp_compare(dumps, is_complete), *difference, *group;
	const json_t *differences = json_object_get(result, "differences");
	size_t count = json_array_size(differences), i, j;

	json_array_foreach(as_json ? NULL : differences, i, difference) {
		puts(cli_name(cli_json_text(difference, "key")));
		json_array_foreach(json_object_get(difference, "groups"), j, group)
			print_group(group);
	}
	if (as_json)
		cli_print_json(stdout, json_incref(result));
	else if (count)
		printf("\n%zu hosts differ in %zu setting%s.\n", json_array_size(dumps), count,
		       cli_plural(count));
	else
		printf("%zu hosts are equal.\n", json_array_size(dumps));
	json_decref(result);
	fflush(stdout);
	if (!is_complete)
		cli_warn("a host may be missing: some lines are from no host that gave a dump");
	return count || !is_complete ? EXIT_FINDING : EXIT_FINE;
}

int cmd_compare(int argc, char **argv)
{
	bool as_json = false, is_complete = true;
	const struct cli_option options[] = { OPTION_JSON(&as_json), { 0 } };
	const struct cli_command command = {
		"compare [options] [FILE...]",
		"Show the settings in which dumps differ, with the hosts grouped by value. A FILE\n"
		"may hold many dumps, as mpirun, srun or pdsh print them. With no FILE, or with -,\n"
		"read standard input:\n\n"
		" mpirun --pernode --tag-output hugepagectl dump | hugepagectl compare",
		options,
		.exit_status = "0 the hosts are equal, 1 they differ or one has failed, 2 an error."
	};
	json_t *dumps;
	int status;

	cli_parse(&command, argc, argv);
	if (optind == argc && isatty(STDIN_FILENO))
		return cli_error(
			"name the dumps, or pipe them in; try 'hugepagectl compare --help'");
	dumps = cli_must(json_array());
	status = optind == argc ? hp_gather(NULL, dumps, &is_complete) : 0;
	for (char **path = argv + optind; *path && !status; path++)
		status = hp_gather(strcmp(*path, "-") ? *path : NULL, dumps, &is_complete);
	if (!status && json_array_size(dumps) == 1)
		status = cli_error("there is one dump only, from %s; give two or more",
				   cli_json_text(json_array_get(dumps, 0), "host"));
	status = status ?: compare(dumps, is_complete, as_json);
	json_decref(dumps);
	return status;
}
