/* hugepagectl plan: the huge pages that a program will take. */
#include "hugepagectl/plan/operands.h"
#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "hugepagectl/util/table.h"
#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/format/format.h"

static json_t *describe_file(const struct planned_file *file)
{
	json_t *segments = cli_must(json_array());

	for (size_t i = 0; i < file->nr_segments; i++) {
		const struct hp_segment_plan *segment = &file->segments[i];

		json_array_append_new(
			segments,
			json_pack("{sI ss sI sI sb ss}", "index",
				  (json_int_t)segment->segment.index, "kind",
				  hp_kind_name(segment->segment.kind), "size",
				  (json_int_t)hp_span_len(segment->segment.bytes), "pool_pages",
				  (json_int_t)(segment->backend == HP_POOL ? segment->nr_pages : 0),
				  "shared", segment->is_shared, "reason",
				  hp_reason_name(segment->reason)));
	}
	return json_pack("{so sI sb so}", "path", hp_json_name(file->path), "pool_pages",
			 (json_int_t)file->nr_pages, "stale_profile", file->is_stale, "segments",
			 segments);
}

static void print_json(const struct plan *plan)
{
	json_t *files = cli_must(json_array());
	json_t *root = cli_must(json_pack(
		"{sI sI sI sb sb so}", "pool_pages", (json_int_t)plan->nr_pages, "shm_pages",
		(json_int_t)plan->nr_shm_pages, "shared_pages", (json_int_t)plan->nr_shared_pages,
		"exact", plan->is_exact, "suits_thp", plan_suits_thp(plan), "files", files));

	for (size_t i = 0; i < plan->nr_files; i++)
		json_array_append_new(files, describe_file(&plan->files[i]));
	cli_print_json(stdout, root);
}

static const char *how_of(const struct hp_segment_plan *segment)
{
	if (segment->reason)
		return hp_reason_name(segment->reason);
	if (segment->backend == HP_SHM)
		return segment->is_shared ? "shm shared" : "shm private";
	if (segment->is_shared)
		return "shared";
	return segment->nr_pages ? "private" : "not on the pool";
}

static void add_rows(struct table *table, const struct planned_file *file)
{
	for (size_t i = 0; i < file->nr_segments; i++) {
		const struct hp_segment_plan *segment = &file->segments[i];

		if (!segment->nr_pages && hp_span_len(segment->segment.bytes) < HP_HUGE_SIZE)
			continue;
		table_row(table, file->path, "%zu\t%s\t%s\t%s\t", segment->nr_pages,
			  hp_format_size(hp_span_len(segment->segment.bytes)).text,
			  hp_kind_name(segment->segment.kind), how_of(segment));
	}
}

/* Says why the first such segment of @file takes pool pages that are not shared. */
static void print_unshared(const struct launch *launch, const struct planned_file *file)
{
	const struct hp_segment_plan *segment = file->segments, *end = segment + file->nr_segments;
	const char *remedy;

	while (segment < end && !(segment->nr_pages && segment->reason))
		segment++;
	if (segment == end)
		return;
	remedy = remedy_is_of_file(segment->reason) ?
			 remedy_of_file(launch, segment->reason, file->path, segment->segment.index,
					0) :
			 hp_reason_remedy(segment->reason);
	printf("%s: each process takes its own copy of %s.%s", hp_reason_name(segment->reason),
	       cli_name(hp_string_base_name(file->path)), *remedy ? "\n    Remedy: " : "");
	cli_print_command(stdout, remedy);
}

static void print_advice(const struct plan *plan, const struct launch *launch)
{
	struct hp_settings settings;
	const char *raise;

	launch_settings(launch, &settings);
	for (size_t i = 0; i < plan->nr_files; i++) {
		print_unshared(launch, &plan->files[i]);
		if (plan->files[i].is_stale)
			printf("%s: %s. Remedy: %s\n", cli_name(plan->files[i].path),
			       hp_reason_text(HP_STALE_PROFILE),
			       hp_reason_remedy(HP_STALE_PROFILE));
	}
	raise = remedy_of_cache_max(&settings, plan->nr_shared_pages);
	if (raise)
		printf("The images are over the cache's size limit.\n    Remedy: %s\n", raise);
	if (plan->is_of_files)
		puts("This leaves out what a program starts or loads later, as g++ and Python do. To count\n"
		     "that too: hugepagectl plan -- COMMAND");
	if (plan_suits_thp(plan))
		puts("This host needs no pool for the shared files: the thp backend can take them, without root.");
}

static void print_text(const struct plan *plan, const struct launch *launch)
{
	struct table table = { .alignment = "rrll" };

	table_row(&table, "FILE", "PAGES\tSIZE\tKIND\tHOW\t");
	for (size_t i = 0; i < plan->nr_files; i++)
		add_rows(&table, &plan->files[i]);
	table_print(&table, stdout);
	printf("%5ld pool page%s (%s)%s for %zu file%s\n", plan->nr_pages,
	       cli_plural(plan->nr_pages), hp_format_size(plan->nr_pages * HP_HUGE_SIZE).text,
	       plan->is_exact ? "" : " at most", plan->nr_files, cli_plural(plan->nr_files));
	if (plan->nr_shm_pages)
		printf("Without a pool, shm takes up to %ld page%s (%s) of ordinary memory.\n",
		       plan->nr_shm_pages, cli_plural(plan->nr_shm_pages),
		       hp_format_size(plan->nr_shm_pages * HP_HUGE_SIZE).text);
	print_advice(plan, launch);
}

int cmd_plan(int argc, char **argv)
{
	static struct plan plan;
	const char *after_dashes = operands_after_dashes(argv);
	struct launch launch = { 0 };
	long nr_processes = 1;
	bool json = false;
	const struct cli_option options[] = {
		LAUNCH_ROWS(&launch),
		{ "processes", "N",
		  "how many run at once (default: 1, or as many as COMMAND starts)",
		  .number = &nr_processes, 1, PLAN_MAX_PROCESSES },
		{ "json", NULL, "print JSON, with every file", .flag = &json },
		{ 0 }
	};
	const struct cli_command command = {
		"plan [options] FILE...\nplan [options] -- COMMAND [ARGUMENT...]",
		"Count the huge pages that 'run' will take for a program and its libraries, with a pool\n"
		"and without. A FILE is not executed. A COMMAND is run, without remapping, to learn\n"
		"what it opens later.",
		options, .exit_status = "0 fine, 2 an error."
	};

	cli_parse(&command, argc, argv);
	if (launch_load_profile(&launch) ||
	    operands_plan(&launch, nr_processes, argv, after_dashes, &plan))
		return EXIT_ERROR;
	if (json)
		print_json(&plan);
	else
		print_text(&plan, &launch);
	return EXIT_FINE;
}
