#include "hugepagectl/status/status_show.h"

#include <string.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"
#include "libhp/format/format.h"

/* A large file, in the process that has the least of it on huge pages. */
struct large_file {
	const struct hp_file_usage *file;
	size_t nr_processes;
};

static void print_heading(const char *backend, const char *last)
{
	printf("  %10s %10s  %17s  %-14s  %s\n", "HUGE", "CODE", "", backend, last);
}

/* Every column but the last. */
static void print_columns(size_t huge, size_t code, const char *backend, const char *sharing)
{
	printf("  %10s %10s  ", hp_format_size(huge).text, hp_format_size(code).text);
	cli_print_bar(code ? (double)huge / (double)code : 0);
	printf(" %3d%%  %-6s %-7s  ", code ? (int)(huge * 100 / code) : 0, backend, sharing);
}

static void print_file(const struct hp_file_usage *file)
{
	const char *sharing = file->shared ? "shared" : "private";

	print_columns(file->huge_bytes, file->code_bytes, status_backend_name(file),
		      hp_backend_has_images(status_main_backend(file)) ? sharing : "");
	cli_print_name(stdout, file->path);
}

static void print_process(const struct process_status *process)
{
	const struct hp_usage *usage = &process->usage;
	size_t small_bytes = 0, nr_small = 0;

	printf("%d ", process->pid);
	cli_print_name(stdout, process->command);
	putchar('\n');
	print_heading("BACKEND", "FILE");
	for (size_t i = 0; i < usage->nr_files; i++) {
		const struct hp_file_usage *file = &usage->files[i];

		if (status_is_large(file)) {
			print_file(file);
			putchar('\n');
		} else {
			small_bytes += file->code_bytes;
			nr_small++;
		}
	}
	if (nr_small) {
		print_columns(0, small_bytes, "none", "");
		printf("%zu file%s with under 2 MiB of code\n", nr_small, cli_plural(nr_small));
	}
	print_columns(usage->huge_bytes, usage->code_bytes, "", "");
	puts("total");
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
	struct map paths = { 0 };

	for (size_t i = 0; i < status->nr_processes; i++) {
		const struct hp_usage *usage = &status->processes[i].usage;

		for (size_t j = 0; j < usage->nr_files; j++)
			if (status_is_large(&usage->files[j]))
				note_file(&files, &paths, &usage->files[j]);
	}
	if (paths.count) {
		puts("\nEach large file, in the process that has the least of it on huge pages:");
		print_heading("BACKEND", "FILE");
	}
	for (size_t i = 0; i < paths.count; i++) {
		print_file(files[i].file);
		printf(" (%zu process%s)\n", files[i].nr_processes,
		       files[i].nr_processes == 1 ? "" : "es");
	}
	map_free(&paths);
	free(files);
}

static void print_tree(const struct status *status)
{
	size_t huge_bytes = 0, code_bytes = 0;

	print_heading("", "PROCESS");
	for (const struct process_status *process = status->processes;
	     process < status->processes + status->nr_processes; process++) {
		print_columns(process->usage.huge_bytes, process->usage.code_bytes, "", "");
		printf("%d ", process->pid);
		cli_print_name(stdout, process->command);
		putchar('\n');
		huge_bytes += process->usage.huge_bytes;
		code_bytes += process->usage.code_bytes;
	}
	print_columns(huge_bytes, code_bytes, "", "");
	printf("total of %zu processes; shared code counts in each\n", status->nr_processes);
	print_files(status);
}

void status_show(const struct status *status)
{
	if (status->nr_processes == 1)
		print_process(status->processes);
	else
		print_tree(status);
}
