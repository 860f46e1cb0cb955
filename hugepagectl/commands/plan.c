#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/predict/plan.h"
#include "libhp/base/span.h"
#include "libhp/format/format.h"
#include "libhp/plan/reason.h"

static void usage(void)
{
	fputs("Usage:\n"
	      " hugepagectl plan [options] FILE...\n"
	      " hugepagectl plan [options] -- COMMAND [ARGUMENT...]\n\n"
	      "Count the pool pages that `run` will take for a program and its libraries. A FILE is\n"
	      "not executed. A COMMAND is run, without remapping, to learn what it opens later.\n\n"
	      "Options:\n" LAUNCH_HELP
	      "     --processes N     how many run at once (default: 1, or as many as COMMAND starts)\n"
	      "     --json            print JSON, with every file\n"
	      " -h, --help            show this help\n\n"
	      "Exit status: 0 fine, 2 an error.\n",
	      stdout);
}

static bool is_worth_showing(const json_t *segment)
{
	return cli_int(segment, "pool_pages") ||
	       cli_int(segment, "size") >= (json_int_t)HP_HUGE_SIZE;
}

static void print_segment(const json_t *file, const json_t *segment)
{
	const char *reason = cli_string(segment, "reason");

	if (strcmp(reason, hp_reason_name(HP_OK)) == 0)
		reason = json_is_true(json_object_get(segment, "shared")) ? "shared" :
			 cli_int(segment, "pool_pages")			  ? "private" :
									    "not on the pool";
	printf("%6lld %10s  %-6s  %-15s  ", cli_int(segment, "pool_pages"),
	       hp_format_size(cli_int(segment, "size")).text, cli_string(segment, "kind"), reason);
	cli_print_name(stdout, cli_string(file, "path"));
	putchar('\n');
}

static void print_plan(const json_t *demand, const struct hp_settings *settings)
{
	json_int_t nr_pages = cli_int(demand, "pool_pages");
	size_t shared_bytes = cli_int(demand, "shared_pages") * HP_HUGE_SIZE, i, j;
	const json_t *file, *segment;
	static const enum hp_reason unshared[] = { HP_RANDOM_PHASE, HP_UNPROVEN_FILE };
	bool has_reason[HP_ARRAY_SIZE(unshared)] = { false };

	printf("%6s %10s  %-6s  %-15s  %s\n", "PAGES", "SIZE", "KIND", "HOW", "FILE");
	json_array_foreach(json_object_get(demand, "files"), i, file) {
		json_array_foreach(json_object_get(file, "segments"), j, segment) {
			if (is_worth_showing(segment))
				print_segment(file, segment);
			for (size_t k = 0; k < HP_ARRAY_SIZE(unshared); k++)
				has_reason[k] |= strcmp(cli_string(segment, "reason"),
							hp_reason_name(unshared[k])) == 0;
		}
	}
	printf("%6lld pool pages (%s)%s for %zu files\n", nr_pages,
	       hp_format_size(nr_pages * HP_HUGE_SIZE).text,
	       json_is_true(json_object_get(demand, "exact")) ? "" : " at most",
	       json_array_size(json_object_get(demand, "files")));
	for (size_t k = 0; k < HP_ARRAY_SIZE(unshared); k++)
		if (has_reason[k])
			printf("%s: each process takes a copy of its own. Remedy: %s\n",
			       hp_reason_name(unshared[k]), hp_reason_remedy(unshared[k]));
	if (shared_bytes > settings->cache_max)
		printf("The images exceed the cache's cap. Remedy: HUGEPAGE_CACHE_MAX=%zuM\n",
		       shared_bytes >> 20);
}

int cmd_plan(int argc, char **argv)
{
	static const struct option options[] = { LAUNCH_OPTIONS,
						 { "processes", required_argument, NULL, 'n' },
						 { "json", no_argument, NULL, 'j' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	const char *command = demand_after_dashes(argv);
	struct launch launch = { 0 };
	struct hp_settings settings;
	long nr_processes = 1;
	bool json = false;
	json_t *demand;
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (option == 'h') {
			usage();
			return EXIT_FINE;
		}
		if (option == 'j')
			json = true;
		else if (option == 'n' ? !cli_parse_number("--processes", optarg, 1, 1000000,
							   &nr_processes) :
					 !launch_option(&launch, option, optarg))
			return cli_try_help("plan");
	}
	demand = demand_of_operands(&launch, nr_processes, argc, argv, command);
	if (!demand)
		return EXIT_ERROR;
	launch_settings(&launch, &settings);
	if (json)
		cli_print_json(stdout, demand);
	else
		print_plan(demand, &settings);
	json_decref(demand);
	return EXIT_FINE;
}
