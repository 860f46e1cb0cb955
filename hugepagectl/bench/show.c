#include "hugepagectl/bench/show.h"

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"

static json_t *describe_files(const struct hp_census *census)
{
	json_t *files = cli_must(json_array());

	for (size_t i = 0; i < census->nr_files; i++)
		if (census->files[i].huge_bytes)
			json_array_append_new(files, hp_json_name(census->files[i].path));
	return files;
}

static json_t *number_or_null(bool is_known, json_int_t number)
{
	return is_known ? json_integer(number) : json_null();
}

static json_t *describe_side(const struct pairs_side *side)
{
	const struct hp_census *census = &side->census;

	return json_pack("{sf so so so so}", "seconds", side->seconds, "itlb_misses",
			 number_or_null(side->nr_misses >= 0, side->nr_misses), "code_bytes",
			 number_or_null(census->is_known, census->code_bytes), "huge_bytes",
			 number_or_null(census->is_known, census->huge_bytes), "huge_files",
			 census->is_known ? describe_files(census) : json_null());
}

void bench_show_json(const struct pairs *pairs, const struct result *result)
{
	json_t *root = result_describe(result);

	json_object_set_new(root, "baseline", describe_side(&pairs->baseline));
	json_object_set_new(root, "huge", describe_side(&pairs->huge));
	cli_print_json(stdout, root);
}

static void add_side(struct table *table, const char *name, const struct pairs_side *side)
{
	bool is_short = side->seconds < 1;
	char misses[24] = "no counter", code[48] = "unknown";

	if (side->nr_misses >= 0)
		snprintf(misses, sizeof(misses), "%lld", side->nr_misses);
	if (side->census.is_known)
		snprintf(code, sizeof(code), "%s of %s",
			 hp_format_size(side->census.huge_bytes).text,
			 hp_format_size(side->census.code_bytes).text);
	table_row(table, code, "%s\t%.3f %s\t%s\t", name, side->seconds * (is_short ? 1000 : 1),
		  is_short ? "ms" : "s", misses);
}

void bench_show_text(const struct pairs *pairs, const struct result *result)
{
	struct table table = { .alignment = "lrr" };

	table_row(&table, NULL, "SIDE\tMEDIAN TIME\tITLB MISSES\tCODE ON HUGE PAGES");
	add_side(&table, "baseline", &pairs->baseline);
	add_side(&table, "huge", &pairs->huge);
	table_print(&table, stdout);
	putchar('\n');
	result_print(result, cli_format("%zu pairs (-n)", result_nr_needed(result)));
}

static void warn_of_huge_baseline(const struct hp_census *baseline)
{
	cli_warn("the baseline already has %s of code on huge pages, which hides the gain",
		 hp_format_size(baseline->huge_bytes).text);
	cli_warn(
		"the page cache keeps a file huge for everyone, after the thp backend or an install;");
	cli_warn("end the programs that use these files, and drop the files from the page cache:");
	fputs("    sync\n", stderr);
	for (size_t i = 0; i < baseline->nr_files; i++) {
		if (baseline->files[i].huge_bytes) {
			fputs("    dd iflag=nocache count=0 status=none if=", stderr);
			cli_print_command(stderr, cli_quote(baseline->files[i].path));
		}
	}
	cli_warn(
		"then measure without thp; that is the default, unless HUGEPAGE_BACKEND or --backend names it");
}

bool bench_warn_if_unfair(const struct hp_census *baseline, const struct hp_census *huge)
{
	bool none_huge = huge->is_known && !huge->huge_bytes;
	bool both_huge = baseline->huge_bytes > 0;

	if (none_huge)
		cli_warn("no code went on huge pages; 'hugepagectl run --report' tells why");
	if (both_huge)
		warn_of_huge_baseline(baseline);
	return none_huge || both_huge;
}
