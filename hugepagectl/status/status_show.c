/* The text of `hugepagectl status PID`. */
#include "hugepagectl/status/status.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"

/* A large file, in the process that has the least of it on huge pages. */
struct large_file {
	const struct hp_file_usage *file;
	size_t nr_processes;
};

#define NEW_TABLE                                 \
	{                                         \
		.alignment = "rrlrl", .indent = 2 \
	}

static void add_heading(struct table *table, const char *backend, const char *last)
{
	table_row(table, last, "HUGE\tCODE\t\t\t%s\t", backend);
}

static void add_row(struct table *table, size_t huge, size_t code, const char *backend,
		    const char *name)
{
	table_row(table, name, "%s\t%s\t%s\t%d%%\t%s\t", hp_format_size(huge).text,
		  hp_format_size(code).text, cli_bar(code ? (double)huge / (double)code : 0).text,
		  code ? (int)(huge * 100 / code) : 0, backend);
}

static void add_file(struct table *table, const struct hp_file_usage *file, const char *name)
{
	const char *sharing = file->shared ? " shared" : " private";
	const char *backend =
		cli_format("%s%s", status_backend_name(file),
			   hp_backend_has_images(status_main_backend(file)) ? sharing : "");

	add_row(table, file->huge_bytes, file->code_bytes, backend, name);
}

static void print_process(const struct process_status *process)
{
	const struct hp_usage *usage = &process->usage;
	size_t small_bytes = 0, nr_small = 0;
	struct table table = NEW_TABLE;

	printf("%d %s\n", process->pid, cli_name(process->command));
	add_heading(&table, "BACKEND", "FILE");
	for (size_t i = 0; i < usage->nr_files; i++) {
		const struct hp_file_usage *file = &usage->files[i];

		if (status_is_large(file)) {
			add_file(&table, file, file->path);
		} else {
			small_bytes += file->code_bytes;
			nr_small++;
		}
	}
	if (nr_small)
		add_row(&table, 0, small_bytes, "none",
			cli_format("%zu file%s with under 2 MiB of code", nr_small,
				   cli_plural(nr_small)));
	add_row(&table, usage->huge_bytes, usage->code_bytes, "", "total");
	table_print(&table, stdout);
}

static void note_file(struct large_file **files, struct map *paths,
		      const struct hp_file_usage *file)
{
	size_t count = paths->count, i = map_index(paths, "%s", file->path);

	if (i >= count)
		*cli_append(*files, count) = (struct large_file){ file, 0 };
	if (file->huge_bytes < (*files)[i].file->huge_bytes)
		(*files)[i].file = file;
	(*files)[i].nr_processes++;
}

static void print_files(const struct status *status)
{
	struct large_file *files = NULL;
	struct table table = NEW_TABLE;
	struct map paths = { 0 };

	for (size_t i = 0; i < status->nr_processes; i++) {
		const struct hp_usage *usage = &status->processes[i].usage;

		for (size_t j = 0; j < usage->nr_files; j++)
			if (status_is_large(&usage->files[j]))
				note_file(&files, &paths, &usage->files[j]);
	}
	if (paths.count) {
		puts("\nEach large file, in the process that has the least of it on huge pages:");
		add_heading(&table, "BACKEND", "FILE");
	}
	for (size_t i = 0; i < paths.count; i++)
		add_file(&table, files[i].file,
			 cli_format("%s (%zu process%s)", files[i].file->path,
				    files[i].nr_processes, files[i].nr_processes == 1 ? "" : "es"));
	table_print(&table, stdout);
	map_free(&paths);
	free(files);
}

static void print_tree(const struct status *status)
{
	size_t huge_bytes = 0, code_bytes = 0;
	struct table table = NEW_TABLE;

	add_heading(&table, "", "PROCESS");
	for (const struct process_status *process = status->processes;
	     process < status->processes + status->nr_processes; process++) {
		add_row(&table, process->usage.huge_bytes, process->usage.code_bytes, "",
			cli_format("%d %s", process->pid, process->command));
		huge_bytes += process->usage.huge_bytes;
		code_bytes += process->usage.code_bytes;
	}
	add_row(&table, huge_bytes, code_bytes, "",
		cli_format("total of %zu processes; shared code counts in each",
			   status->nr_processes));
	table_print(&table, stdout);
	print_files(status);
}

void status_show(const struct status *status)
{
	if (status->nr_processes == 1)
		print_process(status->processes);
	else
		print_tree(status);
}
