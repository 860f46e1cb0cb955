/* hugepagectl plan: the pool pages that a program will take. */
#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/predict/operands.h"
#include "libhp/base/span.h"
#include "libhp/format/format.h"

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

static json_t *describe_file(const struct planned_file *file)
{
	json_t *segments = cli_must(json_array());

	for (size_t i = 0; i < file->nr_segments; i++) {
		const struct planned_segment *segment = &file->segments[i];

		json_array_append_new(segments, json_pack("{sI ss sI sI sb ss}", "index",
							  (json_int_t)segment->index, "kind",
							  hp_kind_name(segment->kind), "size",
							  (json_int_t)segment->size, "pool_pages",
							  (json_int_t)segment->nr_pages, "shared",
							  segment->is_shared, "reason",
							  hp_reason_name(segment->reason)));
	}
	return json_pack("{so sI sb so}", "path", hp_json_name(file->path), "pool_pages",
			 (json_int_t)file->nr_pages, "stale_profile", file->is_stale, "segments",
			 segments);
}

static void print_json(const struct plan *plan)
{
	json_t *files = cli_must(json_array());
	json_t *root = cli_must(json_pack("{sI sI sb so}", "pool_pages", (json_int_t)plan->nr_pages,
					  "shared_pages", (json_int_t)plan->nr_shared_pages,
					  "exact", plan->is_exact, "files", files));

	for (size_t i = 0; i < plan->nr_files; i++)
		json_array_append_new(files, describe_file(&plan->files[i]));
	cli_print_json(stdout, root);
	json_decref(root);
}

static const char *how_of(const struct planned_segment *segment)
{
	if (segment->reason)
		return hp_reason_name(segment->reason);
	if (segment->is_shared)
		return "shared";
	return segment->nr_pages ? "private" : "not on the pool";
}

/* Returns the reasons why its pool pages are not shared. */
static hp_reasons print_file(const struct planned_file *file)
{
	hp_reasons unshared = 0;

	for (size_t i = 0; i < file->nr_segments; i++) {
		const struct planned_segment *segment = &file->segments[i];

		if (!segment->nr_pages && segment->size < HP_HUGE_SIZE)
			continue;
		printf("%6ld %10s  %-6s  %-15s  ", segment->nr_pages,
		       hp_format_size(segment->size).text, hp_kind_name(segment->kind),
		       how_of(segment));
		cli_print_name(stdout, file->path);
		putchar('\n');
		if (segment->nr_pages && segment->reason)
			unshared |= HP_REASON_BIT(segment->reason);
	}
	return unshared;
}

static void print_stale(const struct planned_file *file)
{
	cli_print_name(stdout, file->path);
	printf(": %s. Remedy: %s\n", hp_reason_text(HP_STALE_PROFILE),
	       hp_reason_remedy(HP_STALE_PROFILE));
}

static void print_text(const struct plan *plan, const struct hp_settings *settings)
{
	size_t shared_bytes = plan->nr_shared_pages * HP_HUGE_SIZE;
	hp_reasons unshared = 0;

	printf("%6s %10s  %-6s  %-15s  %s\n", "PAGES", "SIZE", "KIND", "HOW", "FILE");
	for (size_t i = 0; i < plan->nr_files; i++)
		unshared |= print_file(&plan->files[i]);
	printf("%6ld pool pages (%s)%s for %zu files\n", plan->nr_pages,
	       hp_format_size(plan->nr_pages * HP_HUGE_SIZE).text, plan->is_exact ? "" : " at most",
	       plan->nr_files);
	for (; unshared; unshared &= unshared - 1)
		printf("%s: each process takes a copy of its own. Remedy: %s\n",
		       hp_reason_name(hp_reason_first(unshared)),
		       hp_reason_remedy(hp_reason_first(unshared)));
	for (size_t i = 0; i < plan->nr_files; i++)
		if (plan->files[i].is_stale)
			print_stale(&plan->files[i]);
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
	const char *command = operands_after_dashes(argv);
	struct launch launch = { 0 };
	struct hp_settings settings;
	long nr_processes = 1;
	bool json = false;
	struct plan plan;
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
	if (launch_load_profile(&launch) ||
	    operands_plan(&launch, nr_processes, argv, command, &plan))
		return EXIT_ERROR;
	launch_settings(&launch, &settings);
	if (json)
		print_json(&plan);
	else
		print_text(&plan, &settings);
	plan_free(&plan);
	return EXIT_FINE;
}
