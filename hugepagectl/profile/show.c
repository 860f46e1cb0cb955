#include "hugepagectl/profile/show.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"

#define MAX_ROWS 12
#define MIN_FRACTION 0.01 /* of the samples, for a row or a note */
#define LINE_WIDTH 79

static const char *reason_of(const struct sampled_file *file)
{
	if (file->file->kind == CODE_GENERATED)
		return "generated-code";
	return hp_reason_name(file->nr_samples[MOVABLE_NOT] ? file->obstacle : HP_OK);
}

static const char *why_fixed(const struct sampled_file *file)
{
	if (file->file->kind == CODE_GENERATED)
		return "a JIT made it, and only the code of ELF files moves";
	if (file->file->kind == CODE_SMALL)
		return "the file is smaller than a huge page";
	if (file->obstacle != HP_NO_WHOLE_PAGE)
		return hp_reason_text(file->obstacle);
	return "it is not in a whole 2 MiB page of code";
}

static void add_row(struct table *table, const char *name, double fraction, size_t nr_hot_pages,
		    size_t nr_pages)
{
	char pages[48] = "-";

	if (nr_pages)
		snprintf(pages, sizeof(pages), "%zu of %zu", nr_hot_pages, nr_pages);
	table_row(table, name, "%.1f%%\t%s\t%s\t", fraction * 100, cli_bar(fraction).text, pages);
}

static void add_file(struct table *table, const struct summary *summary,
		     const struct sampled_file *file)
{
	double by_edges = summary_fraction(summary, file->nr_samples[MOVABLE_EDGES]);
	double fixed = summary_fraction(summary, file->nr_samples[MOVABLE_NOT]);

	add_row(table, file->file->path, summary_fraction(summary, file->file->nr_samples),
		file->nr_hot_pages, file->nr_pages);
	if (by_edges >= MIN_FRACTION)
		table_row(table, NULL, "\t\t\t  %.1f%% moves only with --edges", by_edges * 100);
	if (fixed >= MIN_FRACTION && file->nr_samples[MOVABLE_NOT] < file->file->nr_samples)
		table_row(table, NULL, "\t\t\t  %.1f%% cannot move: %s", fixed * 100,
			  why_fixed(file));
	else if (fixed >= MIN_FRACTION)
		table_row(table, NULL, "\t\t\t  cannot move: %s", why_fixed(file));
}

static void print_table(const struct summary *summary)
{
	size_t nr_rows = 0, nr_others = 0, nr_hot_pages = 0, nr_pages = 0;
	struct table table = { .alignment = "rlr" };
	uint64_t nr_samples = 0;

	table_row(&table, NULL, "SAMPLES\t\tHOT PAGES\tFILE");
	for (const struct sampled_file *file = summary->files;
	     file < summary->files + summary->nr_files; file++) {
		uint64_t own = file->file->nr_samples;

		if (nr_rows < MAX_ROWS &&
		    (summary_fraction(summary, own) >= MIN_FRACTION || file->nr_hot_pages)) {
			add_file(&table, summary, file);
			nr_rows++;
		} else if (own || file->nr_pages) {
			nr_others++;
			nr_samples += own;
			nr_hot_pages += file->nr_hot_pages;
			nr_pages += file->nr_pages;
		}
	}
	if (nr_others)
		add_row(&table, cli_format("%zu other file%s", nr_others, cli_plural(nr_others)),
			summary_fraction(summary, nr_samples), nr_hot_pages, nr_pages);
	putchar('\n');
	table_print(&table, stdout);
}

static void print_figures(const struct summary *summary, const struct verdict *verdict)
{
	const struct recording *recording = summary->recording;

	printf("\nTime:     %.0f%% in user mode, %.0f%% in the kernel, %.0f%% waiting\n",
	       verdict->user * 100, verdict->kernel * 100, verdict->waiting * 100);
	if (recording->spaces.nr_samples)
		printf("Spread:   %d%% of the samples lie in %s%zu page%s of %d KiB\n",
		       SPREAD_PERCENT, summary->may_have_more ? "at least " : "",
		       summary->nr_spread_pages, cli_plural(summary->nr_spread_pages),
		       getpagesize() >> 10);
	if (isnan(recording->itlb_misses) || recording->user_seconds <= 0)
		puts("iTLB:     no counter of misses is available");
	else
		printf("iTLB:     %.0f misses, %.0f in each second of user mode\n",
		       recording->itlb_misses, recording->itlb_misses / recording->user_seconds);
	if (summary->nr_hot_pages)
		printf("Pool:     %s for %g%% of the samples that can move; %zu for all code\n",
		       hp_format_pages((long)summary->nr_hot_pages).text, summary->share,
		       summary->nr_pages);
	if (recording->spaces.has_remapped_code)
		puts("Note:     this job is remapped already; the verdict compares with small pages");
}

static void print_wrapped(const char *label, const char *text)
{
	int indent = printf("%s", label), column = indent;

	while (*text) {
		int len = (int)strcspn(text, " ");

		if (column > indent && column + 1 + len > LINE_WIDTH)
			column = printf("\n%*s", indent, "") - 1;
		column += printf("%s%.*s", column > indent ? " " : "", len, text);
		text += len + (text[len] == ' ');
	}
	putchar('\n');
}

static void print_command(const char *command)
{
	fputs("  ", stdout);
	cli_print_command(stdout, command);
}

void show_text(const struct summary *summary, const struct verdict *verdict, const char *output)
{
	const struct recording *recording = summary->recording;
	size_t nr_processes = recording->spaces.nr_processes;

	printf("%" PRIu64 " samples of %zu process%s in %.1f s, with %s\n",
	       recording->spaces.nr_samples, nr_processes, nr_processes == 1 ? "" : "es",
	       recording->seconds, recording->sampler->name);
	if (recording->spaces.nr_samples)
		print_table(summary);
	print_figures(summary, verdict);
	if (output)
		printf("Saved:    %s\n", cli_name(output));
	putchar('\n');
	print_wrapped("Machine:  ", cli_format("tlb-reach %s", verdict->reach.text));
	print_wrapped("Verdict:  ", verdict->text);
	if (verdict->nr_commands)
		puts("\nNext, measure the gain, and run the job:");
	for (size_t i = 0; i < verdict->nr_commands; i++)
		print_command(verdict->commands[i]);
	if (verdict->nr_commands)
		puts(verdict->can_measure_live ?
			     "bench --live takes a minute. It counts the job's lines, or the number that a\n--counter SCRIPT prints. For a job that ends within seconds, leave out --live." :
			     "bench repeats the job 22 times, so wait until it has ended, and give it a short\none that is safe to repeat.");
	if (verdict->nr_commands && !output && summary->nr_hot_pages < summary->nr_pages)
		puts("To spend memory on the hot pages only, profile again with -o FILE.");
	if (verdict->marking) {
		puts("\nWith openEuler's HUGEPAGE_PROBE=1, mark the files that matter:");
		print_command(verdict->marking);
	}
}

static json_t *describe_file(const struct sampled_file *file)
{
	return json_pack("{so sI sI sI sI sI sI sI ss}", "path", hp_json_name(file->file->path),
			 "samples", (json_int_t)file->file->nr_samples, "movable_samples",
			 (json_int_t)file->nr_samples[MOVABLE_PLAIN], "edge_samples",
			 (json_int_t)file->nr_samples[MOVABLE_EDGES], "fixed_samples",
			 (json_int_t)file->nr_samples[MOVABLE_NOT], "pages",
			 (json_int_t)file->nr_pages, "hot_pages", (json_int_t)file->nr_hot_pages,
			 "hot_edge_pages", (json_int_t)file->nr_hot_edges, "reason",
			 reason_of(file));
}

static json_t *describe_verdict(const struct verdict *verdict)
{
	json_t *commands = cli_must(json_array());

	for (size_t i = 0; i < verdict->nr_commands; i++)
		json_array_append_new(commands, hp_json_name(verdict->commands[i]));
	return json_pack("{sf sf sf sf ss ss sb so so}", "user_time", verdict->user, "kernel_time",
			 verdict->kernel, "waiting_time", verdict->waiting, "exposed_time",
			 verdict->exposed, "verdict", verdict_name(verdict->kind), "explanation",
			 verdict->text, "edges", verdict->wants_edges, "next", commands,
			 "mark_command",
			 verdict->marking ? hp_json_name(verdict->marking) : json_null());
}

void show_json(const struct summary *summary, const struct verdict *verdict, const char *output)
{
	const struct recording *recording = summary->recording;
	double misses = recording->itlb_misses;
	json_t *files = cli_must(json_array()), *words = cli_must(describe_verdict(verdict));
	json_t *root = cli_must(json_pack(
		"{ss sf sI sI sI sb sI so sf sI sI so so}", "method", recording->sampler->name,
		"seconds", recording->seconds, "processes",
		(json_int_t)recording->spaces.nr_processes, "samples",
		(json_int_t)recording->spaces.nr_samples, "lost_samples",
		(json_int_t)recording->nr_lost, "remapped", recording->spaces.has_remapped_code,
		"small_pages_95", (json_int_t)summary->nr_spread_pages, "itlb_misses",
		isnan(misses) ? json_null() : json_integer((json_int_t)misses), "share",
		summary->share, "pages", (json_int_t)summary->nr_pages, "hot_pages",
		(json_int_t)summary->nr_hot_pages, "profile",
		output ? hp_json_name(output) : json_null(), "files", files));

	for (size_t i = 0; i < summary->nr_files; i++)
		if (summary->files[i].file->nr_samples || summary->files[i].nr_pages)
			json_array_append_new(files, describe_file(&summary->files[i]));
	json_object_set_new(root, "small_page_bytes", json_integer(getpagesize()));
	json_object_set_new(root, "itlb_entries",
			    json_integer((json_int_t)summary->nr_tlb_entries));
	json_object_set_new(root, "tlb_reach", tlb_reach_describe(&verdict->reach));
	json_object_update(root, words);
	cli_print_json(stdout, root);
	json_decref(words);
}
